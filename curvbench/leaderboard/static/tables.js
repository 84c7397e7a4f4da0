// Sorting and filtering.

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells], body = table.tBodies[0], ranked = [...body.rows];
  headings.forEach((heading, column) => {
    if ("unsorted" in heading.dataset) return;
    const button = html("button", { type: "button" }, ...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const direction = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = direction > 0 ? "ascending" : "descending";
      body.append(...[...ranked].sort(rowOrder(heading, column, direction)));
    });
  });
}

// Cells without a value go last either way, and times are ordered only within a machine.
function rowOrder(heading, column, direction) {
  const value = row => row.cells[column]?.dataset.value;
  const machine = row => ("timed" in heading.dataset && row.dataset.machine) || "";
  return (one, other) => {
    const a = value(one), b = value(other);
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    const isText = heading.matches(".name") || Number.isNaN(a - b);
    return machine(one).localeCompare(machine(other)) || direction * (isText ? a.localeCompare(b) : a - b);
  };
}

// Headings can stay in view only where their table needs no scrolling of its own.
function pinHeadings() {
  for (const box of document.querySelectorAll(".panel:not([hidden]) .scroll")) {
    box.classList.toggle("fits", box.firstElementChild.offsetWidth <= box.clientWidth);
  }
}

// Commas separate names. The references pass any filter.
function modelFilter(query) {
  const names = query.toLowerCase().split(",").map(name => name.trim()).filter(Boolean);
  return ({ label, reference }) =>
    reference || !names.length || names.some(name => label.toLowerCase().includes(name));
}

function filterRows(passes) {
  for (const row of document.querySelectorAll("tr[data-model]")) {
    row.hidden = !passes({ label: row.dataset.model, reference: row.matches(".reference") });
  }
}
