// Tabs, the filter and the dialog. Without scripts, every panel shows and the links still work.

const report = JSON.parse(document.getElementById("data").textContent);
const filter = document.getElementById("filter"), dialog = document.querySelector("dialog");
const target = link => document.getElementById(link.hash.slice(1));

function refresh() {
  const passes = modelFilter(filter.value), panel = document.querySelector("#tasks .panel:not([hidden])");
  filterRows(passes);
  pinHeadings();
  for (const figure of document.querySelectorAll("figure")) figure.remove();
  drawFigures(panel.querySelector(".figures"), report.tables[panel.id], report, passes);
}

function openTab(tab) {
  for (const link of tab.parentElement.children) {
    link.ariaCurrent = link === tab ? "true" : null;
    target(link).hidden = link !== tab;
  }
}

function followAddress() {
  const place = target(location), panel = place?.closest(".panel");
  if (panel) openTab(document.querySelector(`.tabs a[href="#${panel.id}"]`));
  refresh();
  if (panel) place.scrollIntoView();
}

document.documentElement.classList.add("js");
document.querySelectorAll("table.sortable").forEach(makeSortable);
for (const tabs of document.querySelectorAll(".tabs")) {
  openTab(tabs.querySelector("[data-first]") ?? tabs.firstElementChild);
}
document.addEventListener("click", event => {
  const tab = event.target.closest(".tabs a"), runs = event.target.closest("a.runs");
  if (tab || runs) event.preventDefault();
  if (tab) {
    history.replaceState(null, "", tab.hash);
    openTab(tab);
    refresh();
  } else if (runs) {
    dialog.lastElementChild.replaceChildren(...target(runs).cloneNode(true).childNodes);
    dialog.showModal();
  } else if (event.target === dialog && !getSelection().toString()) {
    dialog.close();
  }
});
filter.addEventListener("input", refresh);
addEventListener("hashchange", followAddress);
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (drawnWidth !== innerWidth) refresh();  // A phone's height changes as it scrolls.
  drawnWidth = innerWidth;
});
followAddress();
