// Repeats the study's descent at the reader's rate, and draws it over the charts of slider.py.

function descend({ X, y, optimum, unit, limit }, { start, steps, target }, rate) {
  const path = [start];
  for (let step = 0; step < steps; step++) {
    const w = path[step];
    const r = X.map((row, i) => row[0] * w[0] + row[1] * w[1] - y[i]);
    const gradient = w.map((_, j) => X.reduce((sum, row, i) => sum + row[j] * r[i], 0) / y.length);
    const next = w.map((value, j) => value - rate * gradient[j]);
    if (!next.every(Number.isFinite)) break;
    path.push(next);
  }
  const distances = path.map(w => Math.hypot(w[0] - optimum[0], w[1] - optimum[1]) / unit);
  const arrival = distances.findIndex(distance => distance <= target);
  const status = rate > limit ? "diverged" : distances.at(-1) <= target ? "converged" : "too slow";
  return { path, distances, arrival, status };
}

function number(value) {
  const rounded = Number(value.toPrecision(3));
  if (Math.abs(rounded) > 1e-4 && Math.abs(rounded) < 1e6) return rounded.toLocaleString("en", { maximumSignificantDigits: 3 });
  return rounded.toExponential().replace("+", "");
}

function verdict({ path, distances, arrival, status }, { limit }, rate) {
  if (status === "diverged") {
    const swings = path.slice(0, 4).map(w => number(w[0])).join(" → ");
    const standardised = study.bowls.at(-1);
    const cure = `lower the rate to under ${number(limit)}${rate < standardised.limit ? ", or standardise the data" : ""}`;
    return ["Diverges.", `This is ${number(rate / limit)} times the limit, so the steps jump the valley and land ever higher. The coefficient of height goes ${swings}. To cure it, ${cure}.`];
  }
  const zigzag = rate > limit / 2 ? " Each step overshoots the valley's floor, so the path zigzags." : "";
  if (status === "converged")
    return ["Converges.", `It has six correct digits after ${arrival} step${arrival === 1 ? "" : "s"}.${zigzag}`];
  return ["Too slow.", `After ${distances.length - 1} steps, the distance from the best fit has gone from ${number(distances[0])} to ${number(distances.at(-1))}.${zigzag}`];
}

// The part of the step from a to b that is inside the frame, or null. Each end slides along the
// step until it meets the frame, so the step keeps its direction.
function clip(a, b, frame) {
  let enters = 0, leaves = 1;
  for (const axis of [0, 1]) {
    const change = b[axis] - a[axis];
    const crossings = [-a[axis] / change, (frame[axis] - a[axis]) / change];
    if (change === 0 && (a[axis] < 0 || a[axis] > frame[axis])) return null;
    if (change !== 0) {
      enters = Math.max(enters, Math.min(...crossings));
      leaves = Math.min(leaves, Math.max(...crossings));
    }
  }
  const along = share => a.map((value, axis) => value + share * (b[axis] - value));
  return enters <= leaves ? [along(enters), along(leaves)] : null;
}

const FAR = 1e12; // pixels. Past this, rounding alone would move a step visibly within the frame.

function draw(chart, [[left, right], [bottom, top]], points, dots) {
  const { x, y, width, height } = chart.querySelector(".frame").getBBox();
  const pixels = points.map(([a, b]) => [(width * (a - left)) / (right - left), (height * (top - b)) / (top - bottom)]);
  const lost = pixels.findIndex(point => Math.hypot(...point) > FAR);
  const near = lost < 0 ? pixels : pixels.slice(0, lost);
  const steps = near.slice(1).map((point, k) => clip(near[k], point, [width, height])).filter(Boolean);
  const lines = steps.map(([from, to]) => `M${from} L${to}`).join(" ");
  const inside = near.filter(point => dots && clip(point, point, [width, height]));
  const marks = inside.map(([a, b]) => `<circle cx="${a}" cy="${b}" r="1.8"/>`).join("");
  chart.querySelector(".live")?.remove();
  chart.insertAdjacentHTML("beforeend", `<svg class="live" x="${x}" y="${y}" width="${width}" height="${height}"><path d="${lines}"/>${marks}</svg>`);
}

// The mark goes between the last rate that is safe and the first that is not.
function markLimit(limit) {
  const firstUnsafe = study.rates.findIndex(rate => rate > limit);
  form.style.setProperty("--limit", (firstUnsafe - 0.5) / (study.rates.length - 1));
  form.querySelector(".limit span").textContent = `limit: ${number(limit)}`;
}

function redraw() {
  const chosen = Number(form.scaling.value), bowl = study.bowls[chosen], rate = study.rates[form.rate.value];
  const run = descend(bowl, study, rate), pairs = document.querySelectorAll(".bowl");
  pairs.forEach((pair, k) => pair.classList.toggle("fixed", k !== chosen));
  const [plane, course] = pairs[chosen].querySelectorAll("p > svg");
  draw(plane, bowl.windows[0], run.path, true);
  draw(course, bowl.windows[1], run.distances.map((d, step) => [step, Math.log10(Math.min(d || 1e-17, 1e300))]));
  markLimit(bowl.limit);
  form.rate.setAttribute("aria-valuetext", (form.querySelector("label b").textContent = number(rate)));
  const [word, reason] = verdict(run, bowl, rate);
  form.verdict.replaceChildren(Object.assign(document.createElement("b"), { textContent: word }), " ", reason);
}

const form = document.forms.slider, study = JSON.parse(form.dataset.study);
document.body.classList.add("interactive");
form.addEventListener("input", redraw);
addEventListener("pageshow", redraw); // by when a browser has restored the controls
