// Shows the state that the address holds. Without scripts, every panel shows and the links still work.

const report = JSON.parse(document.getElementById("data").textContent);
const dialog = document.querySelector("dialog"), picker = document.getElementById("picker");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const target = link => document.getElementById(link.getAttribute("href").slice(1));
const madeSortable = new WeakSet();
let state;

function showMetric(part) {
  const menu = part.querySelector(".metric select");
  if (!menu) return null;
  menu.value = metricAmong([...menu.options].map(option => option.value), state.metric);
  for (const view of all("[data-metric]", part)) view.hidden = view.dataset.metric !== menu.value;
  return menu.value;
}

function showPanel(tabs) {
  const links = [...tabs.children], isChosen = ({ dataset }) => state[dataset.kind] === dataset.name;
  const open = links.find(link => isChosen(target(link))) ?? tabs.querySelector("[data-first]") ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === open ? "true" : null;
    target(link).hidden = link !== open;
  }
  const panel = target(open), metric = showMetric(panel), holder = panel.querySelector(".figures");
  for (const table of all("table.sortable", panel).filter(table => !madeSortable.has(table))) {
    madeSortable.add(table);
    makeSortable(table);
  }
  filterRows(panel, state.models);
  if (holder) redraw(holder, () => drawTask(holder, report.tables[panel.id], { ...state, metric }));
}

function show() {
  all(".tabs").forEach(showPanel);
  for (const section of all(".overview")) {
    const holder = section.querySelector(".figures"), view = { ...state, metric: showMetric(section) };
    const tables = section.dataset.tables.split(" ").map(id => ({ id, ...report.tables[id] }));
    redraw(holder, () => (section.id === "race" ? drawRace : drawOneStep)(holder, tables, view));
  }
  if (picker) {
    for (const box of all("[type=checkbox]", picker)) box.checked = state.models.includes(box.value);
    picker.querySelector("summary span").textContent = state.models.length ? ` (${state.models.length})` : "";
  }
  fitTables();
  showRuns();
}

// The dialog shows the row that the address names, with its scores in the metric of the table that opened it.
function showRuns(chosen = state.metric) {
  const runs = document.getElementById(state.runs);
  if (!runs?.matches(".commands > div")) return dialog.close();
  const { metrics } = report.tables[runs.closest(".panel").id], metric = metricAmong(metrics, chosen);
  dialog.lastElementChild.replaceChildren(...runs.cloneNode(true).childNodes);
  for (const score of all("[data-scores]", dialog)) {
    score.textContent = `${metric} ${score.dataset.scores.split(" ")[metrics.indexOf(metric)]}`;
  }
  if (!dialog.open) dialog.showModal();
}

// What is above the screen may grow or shrink. This keeps `anchor` where it is.
function steadily(anchor, change) {
  const before = anchor.getBoundingClientRect().top;
  change();
  if (!anchor.offsetParent) return;
  scrollBy(0, anchor.getBoundingClientRect().top - before);
  if (anchor.getBoundingClientRect().bottom < 100 && before < 0) anchor.scrollIntoView();
}

// The first lasting part of the page that starts on the screen, or else the one that fills it.
function partInView() {
  const parts = all("#answer, section, .panel, .figures, .commands").filter(part => part.offsetParent);
  const top = part => part.getBoundingClientRect().top;
  return parts.find(part => top(part) >= 0 && top(part) < innerHeight / 2) ?? parts.findLast(part => top(part) < 0) ?? parts[0];
}

function record(changes) {
  const next = { ...state, ...changes };
  history.replaceState({ scrolled: scrollY }, "");
  if (addressOf(next) !== addressOf(state)) history.pushState(null, "", addressOf(next));
  state = next;
}

// Without an `anchor` to keep in place, it scrolls to the section chosen.
function choose(changes, anchor = null) {
  record(changes);
  if (anchor) return steadily(anchor, show);
  show();
  document.getElementById(state.at)?.scrollIntoView();
}

function chooseMetric(menu, metric) {
  choose({ ...choicesFor(menu), metric: metric === menu.options[0].value ? null : metric }, menu);
}

function followAddress() {
  state = stateInAddress();
  show();
  const named = document.getElementById(location.hash.slice(1));
  const place = named ?? document.getElementById(state.at ?? (state.task ? "tasks" : state.suite && "overall"));
  if (named?.closest(".commands")) named.closest(".commands").open = true;
  if (history.state) scrollTo(0, history.state.scrolled);
  else place?.scrollIntoView();
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  // The clipboard's own interface exists only on secure pages.
  const isCopied = await Promise.resolve().then(() => navigator.clipboard.writeText(code.textContent))
    .then(() => true, () => document.execCommand("copy"));
  button.textContent = isCopied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", event => {
  const link = event.target.closest("a[href^='#']"), heading = event.target.closest("[data-ranks-by]");
  if (picker && !picker.contains(event.target)) picker.open = false;
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link) event.preventDefault();
  if (link?.matches(".runs")) {
    record({ runs: target(link).id });
    showRuns(link.closest(".panel").querySelector(".metric select").value);
  } else if (link) {
    choose(choicesFor(target(link)), link.closest(".tabs"));
  } else if (heading) {
    const menu = heading.closest(".panel").querySelector(".metric select");
    chooseMetric(menu, heading.dataset.ranksBy);
    menu.focus({ preventScroll: true });
  } else if (event.target.matches(".copy")) {
    copy(event.target);
  } else if (event.target.matches("#picker button")) {
    choose({ models: [] }, partInView());
  } else if (event.target === dialog && !getSelection().toString()) {
    dialog.close();
  }
});
document.addEventListener("change", ({ target: control }) => {
  if (control.matches(".metric select")) chooseMetric(control, control.value);
  if (control.matches("#picker [type=checkbox]")) choose({ models: all(":checked", picker).map(box => box.value) }, partInView());
});
picker?.querySelector("[type=search]").addEventListener("input", ({ target: search }) => {
  const wanted = search.value.trim().toLowerCase();
  for (const label of all("label", picker)) label.hidden = !label.textContent.toLowerCase().includes(wanted);
});
picker?.addEventListener("keydown", event => {
  if (event.key !== "Escape") return;
  picker.open = false;
  picker.firstElementChild.focus();
});
// Closing takes the dialog out of the address, and Back must not open it again.
dialog.addEventListener("close", () => {
  if (state.runs && !dialog.open) history.replaceState(history.state, "", addressOf(state = { ...state, runs: null }));
});
addEventListener("popstate", followAddress);
addEventListener("scroll", pinHeadings, { passive: true });
addEventListener("pagehide", () => history.replaceState({ scrolled: scrollY }, ""));
matchMedia("print").addEventListener("change", show);
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (drawnWidth !== innerWidth) steadily(partInView(), show);  // A phone's height changes as it scrolls.
  drawnWidth = innerWidth;
});
// In the order of the tables, so that no choice of the reader's changes a colour.
for (const row of Object.values(report.tables).flatMap(table => table.rows)) if (!row.reference && !row.ours) colourOf(row.model);
history.scrollRestoration = "manual";
document.documentElement.classList.add("js");
followAddress();
