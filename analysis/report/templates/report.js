// The page is whole without this script. It adds sorting, filters, and links that open what they point to.
const numberIn = (cell) => parseFloat(cell.textContent.replace("−", "-").replaceAll(",", ""));

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const compare = (first, second) => {
    if (heading.classList.contains("word")) {
      return direction * first.textContent.localeCompare(second.textContent, undefined, { numeric: true });
    }
    const [a, b] = [numberIn(first), numberIn(second)];
    // What is not a number goes last in either direction.
    return isNaN(a) - isNaN(b) || direction * (a - b) || 0;
  };
  const cellOf = (row) => row.cells[heading.cellIndex];
  body.append(...[...body.rows].sort((first, second) => compare(cellOf(first), cellOf(second))));
}

function addFilter(table) {
  const field = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  field.ariaLabel = field.placeholder;
  field.addEventListener("input", () => {
    const words = field.value.toLowerCase().split(/\s+/);
    for (const row of table.tBodies[0].rows) {
      const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  table.before(field);
}

for (const table of document.querySelectorAll("table")) {
  if (table.tBodies[0].rows.length < 6) continue;
  addFilter(table);
  for (const heading of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sortBy(heading));
    heading.append(button);
  }
}

// MLflow's viewer would open each link in a new tab.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const target = document.getElementById(link.getAttribute("href").slice(1));
  document.querySelector(".found")?.classList.remove("found");
  target.classList.add("found");
  target.hidden = false;
  target.closest("details")?.setAttribute("open", "");
  target.scrollIntoView({ block: target.matches("tr") ? "center" : "start" });
});

addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details:not(.extra)")) details.open = true;
});
