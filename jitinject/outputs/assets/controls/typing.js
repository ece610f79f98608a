// Makes one step for the back button of all the letters of one text.

/** Calls `apply` with the text of a box after each change, and with a name for the step. */
export function followTyping(box, apply) {
  let step = null;
  let before = "";
  let wasDeleting = false;
  box.addEventListener("input", ({ inputType }) => {
    const isDeleting = Boolean(inputType?.startsWith("delete"));
    const goesOn = isDeleting ? wasDeleting : box.value.startsWith(before);
    if (!step || !goesOn) step = `${box.id} ${performance.timeOrigin + performance.now()}`;
    [before, wasDeleting] = [box.value, isDeleting];
    apply(box.value, step);
  });
  box.addEventListener("blur", () => {
    step = null;
  });
}
