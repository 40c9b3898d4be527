// Airflow shows the board in a frame. A link to one of Airflow's own pages must replace the page around the frame, and
// Airflow 3.2 lets no frame start a download. So such links are handed to that page, which has the same origin.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-outside]");
  if (!link || window.parent === window || event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  }
  event.preventDefault();
  const outer = window.parent.document.createElement("a");
  outer.href = link.href;
  if (link.hasAttribute("download")) {
    outer.download = "";
  }
  outer.click();
});
