// Starts the page, and keeps what the reader has chosen in the browser's history.
// A reload restores all of that. Back and Forward restore only the filter and the open case.

const folds = [...document.querySelectorAll("details")];
const choices = history.state?.choices ?? {};
const view = () => ({ filter: table.filter, open: null, table, choices, unfolded: folds.map(({ open }) => open) });
const remember = () => history.replaceState({ ...view(), open: history.state?.open ?? null }, "");

function restore({ filter, open }) {
  if (filter !== table.filter) filterBy(filter);
  if (open === null || !data.rows[open]) byId("detail").close();
  else showCase(open);
}

function visit(state) {
  history.pushState(state, "");
  restore(state);
  remember();
}

const openCase = (index) => visit({ ...view(), open: index });

addEventListener("popstate", () => {
  // A link to a section makes an entry that has no state yet.
  if (history.state) restore(history.state);
  remember();
});
byId("filter").oninput = ({ target }) => {
  filterBy(target.value);
  remember();
};
folds.forEach((fold) => fold.addEventListener("toggle", remember));

// The first click of a double click can put something else under the pointer, such as a case's
// backdrop. The second was not meant for that.
let firstTarget;
let stray = false;
addEventListener("mousedown", ({ detail, target }) => {
  if (detail === 1) firstTarget = target;
  stray = target !== firstTarget;
}, { capture: true });
for (const type of ["mousedown", "click"]) {
  addEventListener(type, (event) => {
    if (event.detail < 2 || !stray) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
}

// Closing a case is going back, or else Back would seem to do nothing once.
byId("detail").onclose = () => !byId("detail").open && history.state.open !== null && history.back();
byId("detail").onclick = (event) => {
  const box = byId("detail").getBoundingClientRect();
  const beside = event.clientX < box.left || event.clientX > box.right || event.clientY < box.top || event.clientY > box.bottom;
  if (beside && event.target === byId("detail")) byId("detail").close();
};
document.querySelector("main").onclick = ({ target: { dataset } }) => {
  if (dataset.case) openCase(Number(dataset.case));
  if (dataset.filter) {
    visit({ ...view(), filter: dataset.filter });
    byId("cases").scrollIntoView();
    // Not the filter's box, which would raise a phone's keyboard.
    byId("cases-title").focus({ preventScroll: true });
  }
};

Object.assign(table, history.state?.table);
byId("filter").value = table.filter;
showTable();
folds.forEach((fold, i) => { fold.open = history.state?.unfolded?.[i] ?? false; });
document.querySelectorAll("[data-gallery]").forEach((parent) => {
  const name = parent.dataset.gallery;
  choices[name] ??= {};
  gallery(parent, data.sections[name], choices[name]);
});
if (history.state) restore(history.state);
remember();

dark.addEventListener("change", () => document.querySelectorAll(".plot, .columns").forEach((plot) => plot.clientWidth && plot.redraw()));
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => document.querySelectorAll(".plot").forEach((plot) => {
    if (plot.clientWidth && plot.clientWidth !== plot.layout?.width) plot.redraw();
  }), 150);
});
