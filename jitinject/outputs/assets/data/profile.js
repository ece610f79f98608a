// Unpacks the page's data, which page_data.py describes, into the call tree.
//
// A node is a frame reached by one path. Nodes are numbered depth first, so the nodes below
// `node` are those from `node + 1` up to `end[node]`.

export const NONE = -1;

/** The first heading is for stacks that do have source frames, and so is used if all are folded. */
export const FOLDED = 0;
const FOLDED_NAME = "[folded code]";

export async function readProfile(base64) {
  const bytes = await inflated(base64);
  const headSize = bytes.indexOf(0);
  const head = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headSize)));
  const columns = readColumns(head.columns, bytes.subarray(headSize + 1));
  const { stackNode, ...tree } = readTree(columns);

  const { tallyStack, tallyState, tallyEvent, frameKind } = columns;
  const tallyNode = new Int32Array(tallyStack.length);
  const hasWaits = head.events.map(() => false);
  for (let tally = 0, stack = 0; tally < tallyNode.length; tally++) {
    stack += tallyStack[tally];
    tallyNode[tally] = stackNode[stack];
    if (tallyState[tally]) hasWaits[tallyEvent[tally]] = true;
  }
  return {
    ...head,
    ...columns,
    ...tree,
    tallyNode,
    /** For each event. */
    hasWaits,
    idleReason: head.reasons.findIndex(([name]) => name === "idle"),
    hasBase: head.recordings.some((recording) => recording.isBase),
    methods: readMethods(head),
    firstHeadingFrame: frameKind.length - head.headingCount,
    /** The second at which the JIT's warm-up ended, if it did. */
    warmUp: head.findings.find(({ kind }) => kind === "warm-up")?.seconds,
  };
}

/** A method's `key` stands for it in the address, so it is the same on another recording's page. */
function readMethods({
  methods,
  spelling,
  headingCount,
  ambiguous,
  compilations,
  tiers,
  listings,
}) {
  const firstHeading = methods.length - headingCount;
  const namesakes = new Map();
  const read = methods.map(([given, binary, ...parts], number) => {
    const isFolded = number === firstHeading + FOLDED;
    const name = isFolded ? FOLDED_NAME : given;
    const spelled = isFolded
      ? plainlyNamed(name)
      : Object.fromEntries(spelling.map((field, at) => [field, parts[at]]));
    const text = binary ? `${name} in ${binary}` : name;
    const count = (namesakes.get(text) ?? 0) + 1;
    namesakes.set(text, count);
    const key = count > 1 ? `${text} (${count})` : text;
    const isHeading = number >= firstHeading;
    const isOverhead = number > firstHeading + FOLDED;
    return { ...spelled, name, binary, key, isHeading, isOverhead, compilations: [], listings: [] };
  });
  for (const number of ambiguous) read[number].isAmbiguous = true;
  for (const [number, tier, count, times] of compilations) {
    read[number].compilations.push({ tier: tiers[tier], count, times });
  }
  for (const [number, file, origin, objection, lines] of listings ?? []) {
    read[number].listings.push({ file, origin, objection, lines });
  }
  return read;
}

/** The parts of a name that has none. profile/spelling.py says what they are. */
export function plainlyNamed(name) {
  const empty = { package: "", parameters: "", path: "", place: "", remark: "" };
  return { ...empty, name, qualified: name, short: name, bare: name };
}

async function inflated(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function readColumns(shapes, bytes) {
  const columns = {};
  let at = 0;
  for (const [name, length, width] of shapes) {
    const planes = bytes.subarray(at, at + length * width);
    columns[name] = width === 1 ? planes : numbersIn(planes, length);
    at += planes.length;
  }
  return columns;
}

/** The first `length` bytes are the lowest of each number, and so on. */
function numbersIn(planes, length) {
  const split = Math.min(planes.length, 3 * length);
  const low = new Int32Array(length);
  low.set(planes.subarray(0, length));
  for (let at = length; at < split; at += length) {
    addPlane(low, planes.subarray(at, at + length), (8 * at) / length);
  }
  if (split === planes.length) return low;
  const high = numbersIn(planes.subarray(split), length);
  const numbers = new Float64Array(length);
  for (let row = 0; row < length; row++) numbers[row] = low[row] + high[row] * 2 ** 24;
  return numbers;
}

function addPlane(numbers, bytes, shift) {
  for (let row = 0; row < numbers.length; row++) numbers[row] |= bytes[row] << shift;
}

function readTree({ stackShared, stackAdded, nodeFrame }) {
  const parent = new Int32Array(nodeFrame.length);
  const end = new Int32Array(nodeFrame.length).fill(nodeFrame.length);
  const stackNode = new Int32Array(stackShared.length);
  const path = [];
  let node = 0;
  for (let stack = 0; stack < stackShared.length; stack++) {
    while (path.length > stackShared[stack]) end[path.pop()] = node;
    for (const last = node + stackAdded[stack]; node < last; node++) {
      parent[node] = path.length ? path[path.length - 1] : NONE;
      path.push(node);
    }
    stackNode[stack] = node - 1;
  }
  return { parent, end, stackNode };
}
