// Unpacks the page's data, which page_data.py describes, into the call tree.
//
// A node is a frame reached by one path. Nodes are numbered depth first, so the nodes below
// `node` are those from `node + 1` up to `end[node]`. Those of a base begin at `baseStart`.

export const NONE = -1;

export async function readProfile(base64) {
  const bytes = await inflated(base64);
  const headSize = bytes.indexOf(0);
  const head = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headSize)));
  const columns = readColumns(head.columns, bytes.subarray(headSize + 1));
  const methods = [];
  for (const method of head.methods) methods[method.group] ??= method;
  columns.frameMethod = columns.frameMethod.map((method) => head.methods[method].group);
  head.methods = methods;
  const { stackNode, ...tree } = readTree(columns);

  const tallyNode = new Int32Array(columns.tallyStack.length);
  let baseStart = tree.parent.length;
  for (let tally = 0, stack = 0; tally < tallyNode.length; tally++) {
    stack += columns.tallyStack[tally];
    tallyNode[tally] = stackNode[stack];
    if (head.threads[columns.tallyThread[tally]].recording > 0) {
      baseStart = Math.min(baseStart, stackNode[stack - 1] + 1);
    }
  }
  const hasBase = head.recordings.length > 1;
  return { ...head, ...columns, ...tree, tallyNode, baseStart, hasBase };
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
    const column = width < 4 ? new Int32Array(length) : new Float64Array(length);
    for (let byte = 0; byte < width; byte++, at += length) {
      const worth = 256 ** byte;
      for (let row = 0; row < length; row++) column[row] += bytes[at + row] * worth;
    }
    columns[name] = column;
  }
  return columns;
}

function readTree({ stackShared, stackAdded, nodeFrame, frameMethod }) {
  const parent = new Int32Array(nodeFrame.length);
  const end = new Int32Array(nodeFrame.length).fill(nodeFrame.length);
  const method = new Int32Array(nodeFrame.length);
  const stackNode = new Int32Array(stackShared.length);
  const path = [];
  let node = 0;
  for (let stack = 0; stack < stackShared.length; stack++) {
    while (path.length > stackShared[stack]) end[path.pop()] = node;
    for (const last = node + stackAdded[stack]; node < last; node++) {
      parent[node] = path.length ? path[path.length - 1] : NONE;
      method[node] = frameMethod[nodeFrame[node]];
      path.push(node);
    }
    stackNode[stack] = node - 1;
  }
  return { parent, end, method, stackNode };
}
