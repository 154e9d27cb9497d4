// Search for the guide. Without this script, every entry is simply there to open.
const form = document.querySelector("#search");
const [box, onlyDifferent] = form.querySelectorAll("input");
const found = document.querySelector("#found");
const entries = [...document.querySelectorAll(".entry")];
const sections = [...document.querySelectorAll("section")];
const homes = entries.map((entry) => entry.parentNode.insertBefore(new Comment(), entry));

// LayerNorm, layer_norm and "layer norm" are the same two words, and Conv1d is Conv2d.
const SPELLINGS = { ε: "epsilon", eps: "epsilon", conv: "convolution", lr: "rate" };
const FILLERS = new Set(["a", "and", "for", "in", "learning", "of", "s", "the", "with"]);
function wordsOf(text) {
  const spaced = text.replace(/(?<=[a-z])\dd\b/g, "").replace(/(?<=[a-z]{3})(?=[A-Z][a-z])/g, " ");
  const words = spaced.toLowerCase().match(/[\p{L}\d]+/gu) ?? [];
  return words
    .filter((word) => !FILLERS.has(word))
    .map((word) => (Object.hasOwn(SPELLINGS, word) ? SPELLINGS[word] : word))
    .map((word) => word.replace(/^normali[sz]ation$/, "norm"));
}

// Each name is also one word, so that "layernorm" finds it.
const joined = (text) => wordsOf(text).join("");
const records = entries.map((entry, id) => {
  const [names, called] = [entry.dataset.names, entry.dataset.called].map((all) => all.split("|"));
  const title = [...names, ...called].flatMap((name) => [name, joined(name)]).join(" ");
  return { id, names: names.map(joined), called: called.map(joined), title, text: entry.textContent };
});
const index = new MiniSearch({ fields: ["title", "text"], tokenize: wordsOf });
index.addAll(records);

// How much of the query is an entry's own name, or else the name of a function that it calls.
function naming({ names, called }, words) {
  const runs = words.flatMap((_, from) => words.map((_, to) => words.slice(from, to + 1).join("")));
  const longest = (all) => Math.max(0, ...all.filter((n) => runs.includes(n)).map((n) => n.length));
  return Math.max(2 * longest(names), 2 * longest(called) - 1);
}

// The entries that have every word, best first. Failing that, those that come nearest.
function ranked(query) {
  // Of a pasted call, such as torch.nn.LayerNorm(8, eps=0.1), the last name counts, and keywords.
  const [called, ...rest] = query.replace(/\b[a-z]\w*\.(?=[a-z])/gi, "").split("(");
  const keywords = rest.join(" ").match(/\w+(?==)/g) ?? [];
  const prefix = (word, k, words) => word.length > 2 || (k > 0 && k === words.length - 1);
  const exact = { combineWith: "AND", boost: { title: 4 }, prefix };
  const tries = [
    [[called, ...keywords].join(" "), exact],
    [called, exact],
    [joined(called), exact],
    [called, { fields: ["title"], fuzzy: (word) => (word.length > 4 ? 0.2 : 0) }],
  ];
  const results = tries.map(([text, options]) => index.search(text, options));
  const isNear = !results.slice(0, -1).some((hits) => hits.length);
  const words = wordsOf(tries[0][0]);
  const name = (id) => naming(records[id], words);
  const ids = (results.find((hits) => hits.length) ?? []).map((hit) => hit.id);
  // The entry that the query names is never missing, even if it lacks one of the other words.
  const [named] = records.map(({ id }) => id).filter(name).sort((a, b) => name(b) - name(a));
  const isOutdone = named === undefined || ids.some((id) => name(id) >= name(named));
  const all = isOutdone ? ids : [named, ...ids];
  return { best: all.sort((a, b) => name(b) - name(a)).map((id) => entries[id]), isNear };
}

let openedBySearch;
function search() {
  const isSearch = box.value.trim() !== "";
  const { best, isNear } = isSearch ? ranked(box.value) : { best: entries };
  const shown = best.filter((entry) => entry.matches(".differs") || !onlyDifferent.checked);
  entries.forEach((entry, k) => {
    homes[k].after(entry);
    entry.hidden = !shown.includes(entry);
  });
  if (isSearch) found.append(...shown);
  for (const section of sections) section.hidden = !section.querySelector(".entry:not([hidden])");
  openedBySearch?.removeAttribute("open");
  openedBySearch = isSearch && !shown[0]?.open ? shown[0] : undefined;
  openedBySearch?.setAttribute("open", "");
  let status = `${shown.length} of ${entries.length} entries${isSearch ? ", best first" : ""}`;
  if (!best.length) status = "No entry has those words, so this study doesn't say whether it differs.";
  else if (isNear) status = "No entry has all those words. These come nearest.";
  form.querySelector("output").value = status;
}

// The query is in the address. A search is one step of the history, however many keys it took.
let isTyping = false;
function writeAddress() {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  const address = new URL(location.pathname, location);
  address.search = new URLSearchParams(filled);
  history[isTyping ? "replaceState" : "pushState"](null, "", address);
  isTyping = true;
}

function readAddress() {
  const saved = new URLSearchParams(location.search);
  [box.value, onlyDifferent.checked, isTyping] = [saved.get("q") ?? "", saved.has("different"), false];
  search();
  const target = document.getElementById(location.hash.slice(1));
  if (target?.closest("[hidden]")) {
    // A link must not lead to something that a search has hidden.
    history.replaceState(null, "", location.pathname + location.hash);
    return readAddress();
  }
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
}

form.addEventListener("input", () => (search(), writeAddress()));
form.addEventListener("change", () => (isTyping = false));
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", readAddress);
form.hidden = false;
readAddress();
