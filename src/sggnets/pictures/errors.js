// Fills the page of errors. Names only ever become text, never markup.

const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const AT_ONCE = 60;
const number = (count) => count.toLocaleString("en");
const brief = new Intl.NumberFormat("en", { notation: "compact" });
const arrow = ([truth, answer]) => `${data.names[truth]} → ${data.names[answer]}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const line = (tag, name, figure) =>
  element(tag, "line", element("span", "", name), element("span", "", figure));

function picking(button, cell) {
  button.dataset.cell = cell;
  button.onclick = () => {
    pick(button.ariaPressed === "true" ? null : cell);
    find("#cards").scrollIntoView({ block: "nearest" });
  };
  return button;
}

function heading(name) {
  const made = element("th", "", element("span", "", name));
  made.title = name;
  return made;
}

function matrixCell(count, truth, answer, total) {
  const made = element("td", "");
  if (!count) return made;
  const text = count < 10000 ? String(count) : brief.format(count);
  const isRight = truth === answer;
  made.append(isRight ? text : picking(element("button", "", text), [truth, answer]));
  made.title = `${arrow([truth, answer])}: ${number(count)}`;
  const strength = 0.1 + 0.55 * Math.sqrt(count / total);
  made.style.background = `rgb(${isRight ? "61 143 209" : "240 70 50"} / ${strength})`;
  return made;
}

function drawMatrix() {
  const counted = data.perPoint ? "points" : "clouds";
  find("#matrix p").textContent = `Counts of ${counted}, by true class (rows) and predicted class.`;
  find("table").className = data.names.length <= 15 ? "roomy" : "";
  find("thead").append(element("tr", "", element("th", ""), ...data.names.map(heading)));
  data.counts.forEach((row, truth) => {
    const total = row.reduce((sum, count) => sum + count);
    const cells = row.map((count, answer) => matrixCell(count, truth, answer, total));
    find("tbody").append(element("tr", "", heading(data.names[truth]), ...cells));
  });
}

function article(card) {
  const made = element(
    "article",
    card.picture && data.perPoint ? "wide" : "",
    element("div", "file", card.file),
    element("div", "verdict", card.verdict),
    ...card.lines.map(([name, figure]) => line("div", name, figure)),
  );
  if (card.picture) {
    made.append(Object.assign(new Image(), { src: card.picture, alt: card.file }));
  }
  return made;
}

let waiting = [];

function showMore() {
  find("#cards").append(...waiting.splice(0, AT_ONCE).map(article));
  find("#more").hidden = !waiting.length;
}

function note(cell) {
  const parts = [data.perPoint ? "The worst come first." : "The surest come first."];
  if (cell && data.perPoint) parts.push("In these, it is among the commonest confusions.");
  if (data.cards.some((card) => !card.picture)) parts.push("Only some have a picture.");
  if (data.cards.length < data.total) {
    parts.push(`This page has ${number(data.cards.length)} of ${number(data.total)} files;`);
    parts.push("errors.csv has all.");
  }
  if (data.folder) parts.push(`They are in ${data.folder}`);
  return parts.join(" ");
}

function pick(cell) {
  const isPicked = (other) => String(other) === String(cell);
  waiting = data.cards.filter((card) => !cell || card.cells.some(isPicked));
  for (const button of document.querySelectorAll("[data-cell]")) {
    button.ariaPressed = String(isPicked(button.dataset.cell));
  }
  const title = cell ? arrow(cell) : data.perPoint ? "Files with errors" : "Wrong files";
  find("#picked").textContent = `${title}: ${number(cell ? waiting.length : data.total)}`;
  find("#note").textContent = data.total ? note(cell) : "";
  find("#all").hidden = !cell;
  find("#cards").replaceChildren();
  showMore();
}

document.title = find("h1").textContent = data.title;
find("#scores").textContent = data.scores;
find("#matrix").hidden = !data.counts;
if (data.counts) drawMatrix();
find("#commonest").hidden = !data.total;
for (const [truth, answer, count] of data.confusions) {
  const cell = [truth, answer];
  find("#confusions").append(picking(line("button", arrow(cell), number(count)), cell));
}
find("#all").onclick = () => pick(null);
find("#more").onclick = showMore;
pick(null);
