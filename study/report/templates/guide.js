// Search for the guide. Without this script, every entry is simply there to open.
const form = document.querySelector("#search");
const [box, onlyDifferent] = form.querySelectorAll("input");
const entries = [...document.querySelectorAll(".entry")];
const FEW = 2; // so many matches are opened at once
const openedBySearch = new Set();

// LayerNorm, layer_norm and layer-norm are one word, and so are Conv1d and Conv2d.
const plain = (text) => text.toLowerCase().replace(/[-_,]|\dd\b/g, "");
const nameOf = (entry) => plain(entry.querySelector("b").textContent).replaceAll(" ", "");
const termsOf = (entry) => `${nameOf(entry)} ${plain(entry.dataset.terms)}`;

// Of a pasted call, such as torch.nn.LayerNorm(8), only the last name counts.
function wordsOf(query) {
  const bare = plain(query).replace(/\(.*/, "").replace(/\b[a-z]\w*\.(?=[a-z])/g, "");
  return bare.split(/\s+/).filter(Boolean);
}

function search() {
  const words = wordsOf(box.value);
  const exact = entries.filter((entry) => words.every((word) => termsOf(entry).includes(word)));
  const near = entries.filter((entry) => words.join("").includes(nameOf(entry)));
  const found = exact.length ? exact : near;
  const matches = found.filter((entry) => entry.matches(".differs") || !onlyDifferent.checked);
  for (const entry of openedBySearch) entry.open = false;
  openedBySearch.clear();
  for (const entry of entries) entry.hidden = !matches.includes(entry);
  for (const entry of words.length ? matches : []) {
    const isNamed = nameOf(entry) === words.join("");
    if (!entry.open && (isNamed || matches.length <= FEW)) {
      entry.open = true;
      openedBySearch.add(entry);
    }
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector(".entry:not([hidden])");
  }
  let status = `${matches.length} of ${entries.length} entries`;
  if (!found.length) status = "No entry has that name, so this study doesn't say whether it differs.";
  else if (!exact.length) status = "No entry has that very name. These come nearest.";
  form.querySelector("output").value = status;
}

// A link must not lead to something that a search has hidden.
function showTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (target?.closest("[hidden]")) {
    form.reset();
    search();
  }
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
}

form.addEventListener("input", search);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", showTarget);
form.hidden = false;
search();
showTarget();
