// Where the graph's cells lie. A cell is a box, or the rest of a box's children: those that are too
// narrow to draw. Where the box's own code waited, a rest without boxes says so.

/** In pixels. */
const NARROWEST = 3;
const READABLE = 70;
const SQUEEZED_REST = 260;

/**
 * For each depth, its cells from left to right: { box, depth, left, width, rest }. The widest
 * children come first, and headings after the program's own frames. `skip` leaves out so many of
 * the zoomed box's widest children.
 */
export function layOut({ zoomed, skip, byBase, sought }, fullWidth) {
  const measured = byBase ? "baseWeight" : "weight";
  const weightOf = (boxes) => boxes.reduce((sum, box) => sum + box.amount[measured], 0);
  const childrenOf = (box) =>
    box.children
      .filter((child) => child.amount[measured])
      .sort((a, b) => b.amount[measured] - a.amount[measured]);
  const { scale, page } = skip
    ? scaleForRest(childrenOf(zoomed).slice(skip), (box) => box.amount[measured], fullWidth)
    : { scale: fullWidth / (weightOf([zoomed]) || 1) };

  function cellsBelow({ box, depth, left }) {
    const first = box === zoomed ? skip : 0;
    const children = childrenOf(box).slice(first);
    const widthOf = ({ amount }) => amount[measured] * scale;
    const isSqueezed = Boolean(first && page);
    const drawn = isSqueezed
      ? children.slice(0, page)
      : children.filter((child) => widthOf(child) >= NARROWEST);
    const rest = { boxes: children.slice(drawn.length), skip: first + drawn.length, isSqueezed };
    const childCell = (child) => ({ box: child, width: widthOf(child) });
    const cells = [
      ...drawn.filter((child) => !child.isHeading).map(childCell),
      {
        box,
        rest,
        width: isSqueezed ? fullWidth - weightOf(drawn) * scale : weightOf(rest.boxes) * scale,
      },
      ...drawn.filter((child) => child.isHeading).map(childCell),
      ...(first ? [] : waitsOf(box)).map((wait) => ({ box, rest: wait, width: widthOf(wait) })),
    ];
    let edge = left;
    for (const cell of cells) {
      cell.depth = depth + 1;
      cell.left = edge;
      edge += cell.width;
      // What the reader looks for is never too narrow to be marked.
      if (cell.rest && cell.width < NARROWEST && sought.some((one) => isMarked(cell, one))) {
        cell.left = Math.max(edge - NARROWEST, 0);
        cell.width = NARROWEST;
      }
    }
    return cells.filter((cell) => !cell.rest || cell.width >= 1);
  }

  const rows = [];
  for (let box = zoomed; box; box = box.parent) {
    rows[box.depth] = [{ box, depth: box.depth, left: 0, width: fullWidth }];
  }
  for (let depth = zoomed.depth; rows[depth]; depth++) {
    const row = rows[depth].filter((cell) => !cell.rest).flatMap(cellsBelow);
    if (row.length) rows.push(row);
  }
  return rows;
}

/**
 * Thousands of equal frames would all stay too narrow. Then only a `page` of the first ones is drawn
 * to scale, and the others are squeezed into a block that leads to the next page.
 */
function scaleForRest(boxes, weightOf, fullWidth) {
  const weights = boxes.map(weightOf);
  const sum = (some) => some.reduce((total, weight) => total + weight, 0);
  const scale = fullWidth / (sum(weights) || 1);
  const room = fullWidth - Math.min(SQUEEZED_REST, fullWidth / 2);
  const page = Math.max(Math.floor(room / READABLE), 1);
  if (weights.length <= page || weights[0] * scale >= READABLE) return { scale };
  return { scale: room / sum(weights.slice(0, page)), page };
}

/** Whether the cell is a marked frame, or hides one. */
export function isMarked({ box, rest }, marks) {
  return rest ? restHolds(rest, marks) : marks.has(box);
}

/** The marked cells in the order to visit them: the widest first, and a recursion only once. */
export function markedCells(rows, marks, zoomed) {
  const repeatsACaller = ({ box, rest }) => {
    for (let up = box.parent; !rest && up?.depth >= zoomed.depth; up = up.parent) {
      if (up.method === box.method && marks.has(up)) return true;
    }
    return false;
  };
  const rank = (cell) => (cell.depth < zoomed.depth ? 2 : Number(Boolean(cell.rest)));
  return rows
    .flat()
    .filter((cell) => isMarked(cell, marks) && !repeatsACaller(cell))
    .sort((a, b) => rank(a) - rank(b) || b.width - a.width);
}

/** The cell that an arrow key leads to, if there is one. */
export function neighbour(rows, cell, key) {
  const row = rows[cell.depth];
  if (key === "ArrowLeft") return row[row.indexOf(cell) - 1];
  if (key === "ArrowRight") return row[row.indexOf(cell) + 1];
  if (key === "ArrowUp") return rows[cell.depth - 1]?.find((one) => isAbove(one, cell));
  return rows[cell.depth + 1]?.find((one) => isAbove(cell, one));
}

function waitsOf(box) {
  if (box.isInverted) return [];
  const { waits } = box.measure;
  return waits.map(({ state, words, self }) => ({
    boxes: [],
    skip: 0,
    state,
    words,
    amount: box.sum(self),
  }));
}

function restHolds(rest, marks) {
  return rest.boxes.some((box) => marks.liesUnder(box));
}

function isAbove(upper, lower) {
  return !upper.rest && upper.box === (lower.rest ? lower.box : lower.box.parent);
}
