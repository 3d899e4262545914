"use strict";
// Users' text only ever becomes a text node, never markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
data.sections.forEach((own, at) => (own.rows = data.rows[at]));
const AT_ONCE = 60;
const MOST_LABELLED = 5; // On a card. An enlarged picture labels all that it has room for.
const MOST_VALUES = 200; // In a filter.
const TONES = { "newly right": "good", better: "good", "would be right": "good", ungradable: "plain", "wrong in both": "plain" };
const compare = new Intl.Collator("en", { numeric: true }).compare;
const ORDERS = {
  worst: () => 0,
  high: (a, b) => b.score - a.score,
  low: (a, b) => a.score - b.score,
  kind: (a, b) => compare(kindOf(a), kindOf(b)),
  class: (a, b) => compare(a.classes.join(), b.classes.join()),
  name: (a, b) => compare(a.name, b.name),
};
let section, filters, matching, enlarged;
let shift = 0; // Of every tau, in steps.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const whole = (count) => count.toLocaleString("en");
const joined = (parts, between = ", ") => parts.filter((part) => part).join(between);
const ink = (pen) => `rgb(${pen.colour})`;
const stroke = (pen) => ({ stroke: ink(pen), "stroke-width": pen.width + 0.2, "stroke-dasharray": pen.dashed ? "4 3" : "none" });

// Another tau.

function kindOf(row) {
  if (!shift || !row.turning || row.kind === "ungradable") return row.kind;
  const [level, positive] = row.turning;
  if (level >= shift === positive) return row.kind && "would be right";
  return row.kind || (positive ? "would be missed" : "would be a false alarm");
}

function boxAt([look, corners, name, score, remark, level]) {
  const moved = shift && level !== null ? (level >= shift ? "accepted" : "rejected") : look;
  return { look: moved, corners, name, score, remark: shift && level !== null ? "" : remark };
}

function slidingParts() {
  const finding = filters.find((filter) => filter.name === "Class")?.select.value;
  return section.slider.filter((part) => !finding || !part.finding || part.finding === finding);
}

function describeSlider() {
  const parts = slidingParts();
  const count = (side, isWrong) =>
    parts.flatMap((part) => part[side]).reduce((sum, [level, cases]) => sum + (isWrong(level) ? cases : 0), 0);
  const errors = (at) => [count("positives", (level) => level < at), count("negatives", (level) => level >= at)];
  const taus = parts.flatMap((part) =>
    Object.entries(part.tau).map(([name, tau]) => [name, (shift ? Math.max(tau + shift * data.step, part.lowest) : tau).toFixed(3)]));
  const isUniform = new Set(taus.map(([, tau]) => tau)).size === 1;
  const move = `every tau ${shift > 0 ? "+" : "−"}${Math.abs(shift * data.step).toFixed(3)}`;
  const named = taus.length > 6 ? "" : ` (${taus.map((pair) => pair.join(" ")).join(", ")})`;
  const where = !taus.length ? "any tau" : isUniform ? `tau ${taus[0][1]}` : (shift ? move : "each class's tau") + named;
  const [now, own] = [errors(shift), errors(0)];
  const [positives, negatives] = ["positives", "negatives"].map((side) => whole(count(side, () => true)));
  const said = `${whole(now[0])} of ${positives} positives missed, ${whole(now[1])} of ${negatives} negatives flagged.`;
  byId("effect").textContent = shift
    ? `With ${where}: ${said} The rule itself misses ${whole(own[0])} and wrongly flags ${whole(own[1])}. ` +
      "Of the new errors, those nearest to the rule's tau are shown."
    : `The rule, with ${where}: ${said}`;
  byId("explore").classList.toggle("moved", shift !== 0);
}

// A case.

function overlay(boxes, [width, height], isLarge) {
  const letter = Math.max(width, height) / (isLarge ? 56 : 23), gap = letter / 5;
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, "font-size": letter });
  for (const [look, pen] of Object.entries(data.pens)) {
    for (const { corners: [x1, y1, x2, y2] } of boxes.filter((box) => box.look === look)) {
      const place = { x: x1 - gap, y: y1 - gap, width: x2 - x1 + 2 * gap, height: y2 - y1 + 2 * gap };
      drawing.append(
        svg("rect", { ...place, ...stroke(pen), class: "halo", "stroke-width": pen.width + 2 }),
        svg("rect", { ...place, ...stroke(pen), class: look }));
    }
  }
  // Errors are labelled first, and a label that would cover another is left out.
  const looks = Object.keys(data.pens), taken = [];
  for (const box of boxes.toSorted((a, b) => looks.indexOf(b.look) - looks.indexOf(a.look))) {
    const text = joined([box.name, box.score], " "), length = 0.58 * letter * text.length;
    const x = Math.max(0, Math.min(box.corners[0] - gap, width - length));
    const y = [box.corners[1] - 2.5 * gap, box.corners[3] + letter + gap, box.corners[1] + letter].find((y) =>
      y >= letter && y <= height && !taken.some((t) => Math.abs(t.y - y) < letter && x < t.x + t.length && t.x < x + length));
    if (y === undefined || (!isLarge && taken.length >= (box.look === "rejected" ? 2 : MOST_LABELLED))) continue;
    taken.push({ x, y, length });
    const style = box.look === "rejected" ? "italic" : "normal";
    drawing.append(svg("text", { x, y, fill: ink(data.pens[box.look]), "font-style": style }, text));
  }
  return drawing;
}

function figure(image, row, isLarge) {
  const picture = data.pictures[image.picture], boxes = image.boxes.map(boxAt);
  const frame = html("div", { class: "frame" }), view = html("div", { class: "window" }, frame);
  const caption = html("figcaption", { class: "quiet" }, image.name !== row.name && `${image.name} `);
  const drawIn = (size) => {
    view.style.setProperty("--shape", size[0] / size[1]);
    if (boxes.length && !frame.querySelector("svg")) frame.append(overlay(boxes, size, isLarge));
  };
  const withoutPicture = (why) => {
    caption.append(why);
    view.hidden = !boxes.length;
    drawIn(image.size ?? [2, 3].map((at) => 1.1 * Math.max(1, ...boxes.map((box) => box.corners[at]))));
  };
  caption.append(picture.lack ? `${picture.lack} ` : "");
  if (!picture.jpeg && !picture.shown) withoutPicture("");
  else {
    const source = picture.jpeg ? `data:image/jpeg;base64,${picture.jpeg}` : picture.file;
    const img = html("img", { loading: "lazy", decoding: "async", alt: image.name, src: source });
    img.onload = () => drawIn(image.size ?? picture.size ?? [img.naturalWidth, img.naturalHeight]);
    img.onerror = () => (img.remove(), withoutPicture(`No picture: ${decodeURI(picture.file)} cannot be opened from here.`));
    // Under a painted mask lies the image itself, for when the marks are switched off.
    if (isLarge && picture.legend && picture.shown) {
      frame.append(html("img", { alt: "", src: picture.file }));
      img.className = "painted";
    }
    frame.append(img);
    if (image.size) drawIn(image.size);
  }
  view.onclick = (event) => (isLarge ? zoom(view, event) : enlarge(matching.indexOf(row)));
  if (isLarge && picture.legend) caption.append(`Here ${picture.legend}. `);
  if (isLarge && picture.file) caption.append(html("a", { href: picture.file, target: "_blank" }, "Open the file"));
  const listed = (box) =>
    html("li", {}, `${joined([box.name, box.score], " ")}: ${joined([data.pens[box.look].means, box.remark])}`);
  return html("figure", {}, view, caption, isLarge && html("ul", {}, ...boxes.map(listed)));
}

function zoom(view, event) {
  const box = view.getBoundingClientRect();
  view.classList.toggle("zoomed");
  view.scrollTo(2 * (event.clientX - box.left), 2 * (event.clientY - box.top));
}

function card(row, isLarge) {
  const kind = kindOf(row), open = html("button", { type: "button" }, row.name);
  open.onclick = () => enlarge(matching.indexOf(row));
  const side = (own, at) =>
    html("div", {},
      html("p", {}, `${section.sides[at]}${shift ? " at the rule's tau" : ""}: `, html("b", {}, own.decision),
        section.scoreName && own.score !== own.decision && `, ${section.scoreName} ${own.score}`),
      html("div", { class: "images" }, ...own.images.map((image) => figure(image, row, isLarge))),
      html("p", { class: "quiet" }, own.remark));
  const slices = Object.entries(row.slices).filter(([name]) => name !== "label").map(([name, values]) => `${name} ${values}`);
  return html("article", {},
    html("h2", {}, isLarge ? row.name : open),
    html("p", {}, html("span", { class: `kind ${TONES[kind] ?? ""}` }, kind), row.truth && " truth: ", html("b", {}, row.truth)),
    html("div", { class: "sides" }, ...row.sides.map(side)),
    html("p", { class: "quiet" }, joined([row.group !== row.name && row.group && `group ${row.group}`, ...slices, `in the report: ${row.case}`])));
}

function enlarge(at) {
  if (!matching[at]) return;
  enlarged = at;
  byId("one").replaceChildren(card(matching[at], true));
  if (!byId("large").open) byId("large").showModal();
}

// The list.

function showMore() {
  const from = byId("cards").childElementCount;
  byId("cards").append(...matching.slice(from, from + AT_ONCE).map((row) => card(row, false)));
  const left = matching.length - byId("cards").childElementCount;
  byId("rest").hidden = !left;
  byId("rest").firstChild.textContent = `${whole(left)} more are not shown yet.`;
}

function refresh() {
  const [from, to] = ["from", "to"].map((id) => byId(id).valueAsNumber), sought = byId("search").value.toLowerCase();
  const chosen = filters.filter((filter) => filter.select.selectedIndex > 0);
  const listed = section.all.filter(kindOf);
  matching = listed
    .filter((row) => !(row.score < from) && !(row.score > to) && row.names.includes(sought))
    .filter((row) => chosen.every((filter) => filter.values(row).includes(filter.select.value)))
    .sort(ORDERS[byId("order").value]);
  // What the slider has changed comes first.
  if (byId("order").value === "worst") matching.sort((a, b) => (kindOf(a) === a.kind) - (kindOf(b) === b.kind));
  const kinds = Map.groupBy(matching, kindOf);
  byId("count").textContent = joined([
    `${headline(section)}.`,
    section.rows.length < section.total && `The worst ${whole(section.rows.length)} are here, and predictions.csv has them all.`,
    matching.length < listed.length && `${whole(matching.length)} match ${joined(chosen.map((f) => `${f.name} ${f.select.value}`)) || "the filters"}.`,
    kinds.size && `${[...kinds].map(([kind, rows]) => `${whole(rows.length)} ${kind}`).join(", ")}.`,
    !section.total && "There is nothing to list.",
  ], " ");
  byId("cards").replaceChildren();
  showMore();
  if (section.slider) describeSlider();
}

function headline(own) {
  const what = own.sides.length > 1 ? own.sides.join(" beside ") : "";
  const where = joined([`${whole(own.units)} ${own.noun} of ${own.dataset}`, own.rule && `rule ${own.rule}`, what]);
  return `${own.gates.join(", ")}${own.failing ? " (not passed)" : ""}: ${whole(own.total)} listed from ${where}`;
}

function filterBy(name, values, extra = []) {
  const known = [...new Set([...section.all.flatMap(values), ...extra])].filter((value) => value).sort(compare);
  const options = known.map((value) => html("option", { value }, value));
  const select = html("select", { "data-filter": name }, html("option", { value: "" }, "all"), ...options);
  return known.length && (known.length <= MOST_VALUES || name === "Class") ? [{ name, values, select }] : [];
}

function choose(at) {
  section = data.sections[at];
  section.all = [...section.rows, ...(section.near ?? [])];
  section.all.forEach((row, at) => {
    row.turning = section.turning?.[at];
    row.names = [row.name, row.group, row.case, ...row.sides[0].images.map((image) => image.name)].join("\n").toLowerCase();
  });
  shift = 0;
  filters = [
    ...filterBy("Kind", (row) => [kindOf(row)], section.slider ? ["would be right", "would be missed", "would be a false alarm"] : []),
    ...filterBy("Class", (row) => row.classes),
    ...Object.keys(section.all[0]?.slices ?? {}).flatMap((name) => filterBy(name, (row) => row.slices[name])),
  ];
  byId("filters").replaceChildren(...filters.map((filter) => html("label", {}, filter.name, filter.select)));
  byId("explore").hidden = !section.slider;
  if (section.slider) {
    const moves = section.slider.flatMap((part) => Object.values(part.tau).flatMap((tau) => [part.lowest - tau, 1 - tau]));
    Object.assign(byId("tau"), { min: Math.floor(Math.min(0, ...moves) / data.step), max: Math.floor(Math.max(...moves) / data.step), value: 0 });
  }
  const images = section.all.flatMap((row) => row.sides.flatMap((side) => side.images));
  const looks = new Set(images.flatMap((image) => image.boxes.map(([look]) => look)));
  const painted = new Set(images.map((image) => data.pictures[image.picture].legend).filter((legend) => legend));
  for (const legend of document.querySelectorAll(".legend")) {
    legend.replaceChildren(...Object.entries(data.pens).filter(([look]) => looks.has(look)).map(([, pen]) =>
      html("span", {}, svg("svg", { viewBox: "0 0 28 20" }, svg("rect", { x: 5, y: 4, width: 18, height: 12, ...stroke(pen) })), pen.means)));
  }
  byId("note").textContent = joined([section.note, !section.hasImages && "The dataset has no images.", ...[...painted].map((legend) => `In the pictures, ${legend}.`)], " ");
  byId("cards").style.setProperty("--across", section.sides.length > 1 || section.noun === "groups" ? 1.7 : 1);
  refresh();
}

function slide(to) {
  byId("tau").value = shift = to;
  refresh();
}

byId("run").textContent = joined([
  data.title && `${data.title}.`,
  `The verdict is ${data.verdict}.`,
  !data.sections.length && "No gate that was measured in full judges single images, so there is nothing to list.",
], " ");
if (data.sections.length) {
  byId("controls").hidden = false;
  byId("section").append(...data.sections.map((own) => html("option", {}, headline(own))));
  byId("controls").oninput = (event) => (event.target.id === "section" ? choose(event.target.selectedIndex) : refresh());
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("tau").oninput = () => slide(byId("tau").valueAsNumber);
  byId("reset").onclick = () => slide(0);
  byId("more").onclick = showMore;
  new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), { rootMargin: "600px" }).observe(byId("rest"));
  byId("previous").onclick = () => enlarge(enlarged - 1);
  byId("next").onclick = () => enlarge(enlarged + 1);
  byId("close").onclick = () => byId("large").close();
  byId("marks").onchange = () => byId("large").classList.toggle("bare", !byId("marks").checked);
  byId("large").onkeydown = (event) => ({ ArrowLeft: byId("previous"), ArrowRight: byId("next") })[event.key]?.click();
  choose(0);
}
