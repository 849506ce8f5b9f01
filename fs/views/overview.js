// Filters, sorts and groups the rows. The choices lie in the address, so that a reload keeps them.
const LEAST_GROUP = 8, MOST_SHOWN = 300;
const body = document.querySelector("tbody"), box = document.querySelector("input");
const more = document.querySelector("#more"), heads = [...document.querySelectorAll("th")];
const chips = [...document.querySelectorAll("nav button")];
const rows = [...body.rows].map(row => ({
  row,
  text: row.textContent.toLowerCase(),
  // A workflow manager's names differ only in numbers, digests and a sample in brackets.
  stem: row.dataset.name.replace(/\(.*\)|\b[0-9a-f]{8}[0-9a-f-]*\b|\d+/g, "*"),
}));
const choices = new URLSearchParams(location.hash.slice(1));
const order = new Intl.Collator(undefined, {numeric: true}).compare;

function choose(name, value) {
  if (value) choices.set(name, value); else choices.delete(name);
  history.replaceState(null, "", "#" + choices);
  draw();
}

function groupRow(stem, members, isOpen) {
  const row = document.createElement("tr"), name = row.insertCell(), counts = row.insertCell();
  row.className = "group";
  row.tabIndex = 0;
  name.colSpan = 2;
  counts.colSpan = heads.length - 2;
  name.textContent = `${isOpen ? "\u25be" : "\u25b8"} ${stem} (${members.length})`;
  const states = new Map();
  for (const {row} of members) {
    const state = row.cells[2].textContent;
    if (!states.has(state)) states.set(state, {count: 0, phase: row.dataset.phase});
    states.get(state).count++;
  }
  for (const [state, {count, phase}] of states)
    counts.append(Object.assign(document.createElement("b"), {className: phase, textContent: `${count} ${state}`}));
  row.onclick = () => choose("open", isOpen ? "" : stem);
  row.onkeydown = event => event.key == "Enter" && row.onclick();
  return row;
}

function draw() {
  const words = (choices.get("q") || "").toLowerCase().split(/\s+/), phase = choices.get("phase");
  const sort = Number(choices.get("sort")), column = Math.abs(sort) - 1;
  const key = ({row}) => row.cells[column].dataset.key ?? row.cells[column].textContent;
  const found = rows.filter(each => (!phase || each.row.dataset.phase == phase) && words.every(word => each.text.includes(word)));
  if (heads[column]) found.sort((a, b) => Math.sign(sort) * order(key(a), key(b)));

  const groups = new Map(), shown = [];
  for (const each of found) (groups.get(each.stem) || groups.set(each.stem, []).get(each.stem)).push(each);
  for (const each of found) {
    const members = groups.get(each.stem), isGroup = members.length >= LEAST_GROUP && groups.size > 1;
    const isOpen = choices.get("open") == each.stem;
    each.row.classList.toggle("member", isGroup);
    if (!isGroup) shown.push(each.row);
    else if (each == members[0]) shown.push(groupRow(each.stem, members, isOpen), ...isOpen ? members.map(member => member.row) : []);
  }
  const most = choices.get("all") ? shown.length : MOST_SHOWN;
  body.replaceChildren(...shown.slice(0, most));
  more.hidden = shown.length <= most;
  more.textContent = `Show ${shown.length - most} more`;
  document.querySelector("#none").hidden = found.length || !rows.length;
  for (const chip of chips) chip.ariaPressed = chip.className == phase;
  heads.forEach((head, i) => head.ariaSort = i != column ? "none" : sort > 0 ? "ascending" : "descending");
}

box.value = choices.get("q") || "";
box.oninput = () => choose("q", box.value);
more.onclick = () => choose("all", "1");
for (const chip of chips) chip.onclick = () => choose("phase", choices.get("phase") == chip.className ? "" : chip.className);
heads.forEach((head, i) => head.onclick = () => {
  const sort = Number(choices.get("sort"));
  choose("sort", sort == i + 1 ? -sort : sort == -i - 1 ? "" : i + 1);
});
draw();

// No reload takes the box away from somebody who is typing.
let typedAt = 0;
box.onkeydown = () => typedAt = Date.now();
setInterval(() => Date.now() - typedAt > 10000 && location.reload(), 30000);
