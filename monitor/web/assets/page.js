// Conveniences only: every page can be read, and every form sent, without this script.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A chart reads out the run under the pointer or the arrow keys, and opens it on a click or Enter.
for (const plot of all("[data-points]")) {
  const points = JSON.parse(plot.dataset.points);
  const cursor = plot.querySelector(".cursor"), readout = plot.parentNode.querySelector("output");
  let at = points.length - 1;
  const show = (index) => {
    at = Math.max(0, Math.min(index, points.length - 1));
    const [x, y, , label] = points[at];
    for (const [name, value] of [["cx", `${x}%`], ["cy", `${y}%`], ["r", 4]]) cursor.setAttribute(name, value);
    readout.value = label;
  };
  const hide = () => { cursor.setAttribute("r", 0); readout.value = ""; };
  const open = () => plot.dataset.runs && location.assign(`${plot.dataset.runs}/${points[at][2]}`);
  plot.onpointermove = plot.onpointerdown = (event) => {
    const box = plot.getBoundingClientRect(), x = 100 * (event.clientX - box.left) / box.width;
    const distances = points.map((point) => Math.abs(point[0] - x));
    show(distances.indexOf(Math.min(...distances)));
  };
  plot.addEventListener("focus", () => show(at));
  plot.addEventListener("blur", hide);
  plot.onpointerleave = (event) => event.pointerType === "mouse" && hide();
  plot.onclick = (event) => event.pointerType !== "touch" && open();
  plot.onkeydown = ({ key }) => {
    if (key === "Enter") open();
    if (key === "ArrowLeft" || key === "ArrowRight") show(at + (key === "ArrowLeft" ? -1 : 1));
  };
}

// A saved run has no server to filter it.
for (const box of all("[data-filter]")) {
  box.oninput = () => {
    const words = box.value.trim().toLowerCase();
    for (const result of all(".result")) result.hidden = !result.textContent.toLowerCase().includes(words);
  };
}

for (const button of all("[data-back]")) {
  button.hidden = false;
  button.onclick = () => history.back();
}

// Text that was typed and not sent is worth a question before the page goes.
let sent;
document.addEventListener("submit", (event) => { sent = event.defaultPrevented ? null : event.target; });
addEventListener("beforeunload", (event) => {
  if (all("textarea").some((box) => box.form !== sent && box.value !== box.defaultValue)) event.preventDefault();
  sent = null;
});

// Review: a letter answers the question in focus and moves on to the next.
const form = document.querySelector("[data-review]");
if (form) {
  const questions = all("fieldset", form), save = form.querySelector("button"), note = form.elements.note;
  const focusOn = (question, options) =>
    (question ? question.querySelector(":checked") ?? question.querySelector("input") : save).focus(options);
  focusOn(questions[0], { preventScroll: true });
  form.oninput = () => note.setCustomValidity("");
  form.onsubmit = (event) => {
    if (form.querySelector(":checked") || note.value.trim() || form.elements.new_reference?.value.trim()) return;
    event.preventDefault();
    note.setCustomValidity("Give a verdict, or a note that says why you cannot.");
    note.reportValidity();
  };
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (target.closest("details")) return;
    if (target.matches("textarea")) {
      if (key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
      if (key === "Escape") save.focus();
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const index = questions.indexOf(target.closest("fieldset"));
    const question = questions[index] ?? questions.find((each) => !each.querySelector(":checked"));
    const choice = question && all("input", question).find((input) => input.dataset.key === key.toLowerCase());
    if (choice) {
      choice.click();
      if (choice.value === "outdated") form.elements.new_reference.focus();
      else focusOn(questions[questions.indexOf(question) + 1]);
    } else if (key === "j") focusOn(questions[index + 1]);
    else if (key === "k") focusOn(index < 0 ? questions.at(-1) : questions[Math.max(index - 1, 0)]);
    else if (key === "Backspace" && index >= 0) all("input", question).forEach((input) => { input.checked = false; });
    else if (key === "c") note.focus();
    else if (key === "s") form.querySelector("[data-skip]").click();
    else return;
    event.preventDefault();
  });
}
