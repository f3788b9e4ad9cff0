// Starts the page, and keeps the filter and the open case in the browser's history.

const view = () => ({ filter: table.filter, open: null });

function restore({ filter, open }) {
  if (filter !== table.filter) filterBy(filter);
  if (open === null || !data.rows[open]) byId("detail").close();
  else showCase(open);
}

function visit(state) {
  history.pushState(state, "");
  restore(state);
}

const openCase = (index) => visit({ ...view(), open: index });

// A link to a section makes an entry that has no state yet.
addEventListener("popstate", () => (history.state ? restore(history.state) : history.replaceState(view(), "")));
byId("filter").oninput = ({ target }) => {
  filterBy(target.value);
  history.replaceState(view(), "");
};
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
    visit({ filter: dataset.filter, open: null });
    byId("cases").scrollIntoView();
    // Not the filter's box, which would raise a phone's keyboard.
    byId("cases-title").focus({ preventScroll: true });
  }
};

filterBy("");
document.querySelectorAll("[data-gallery]").forEach((parent) => gallery(parent, data.sections[parent.dataset.gallery]));
if (history.state) restore(history.state);
else history.replaceState(view(), "");

dark.addEventListener("change", () => document.querySelectorAll(".plot, .columns").forEach((plot) => plot.clientWidth && plot.redraw()));
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => document.querySelectorAll(".plot").forEach((plot) => {
    if (plot.clientWidth && plot.clientWidth !== plot.layout?.width) plot.redraw();
  }), 150);
});
