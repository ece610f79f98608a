// The words with which the reader names methods and folders, to search or to fold.

const SPECIAL = /[.*+?^${}()|[\]\\]/g;

/**
 * A word matches whole parts: at the start of a name, or anywhere in a path. `*` is any text.
 * Parameters are no part of a name here, or `java.*` would match every method that takes a string.
 */
export function patternOf(word, flags = "") {
  const isOpen = /[*/.:]$/.test(word);
  const body = word.replace(/\*+$/, "").split(/\*+/).map(escaped).join(".*");
  const inName = new RegExp(`^${body}${isOpen ? "" : "(?:$|[.:$])"}`, flags);
  const inPath = new RegExp(`(?:^|/)${body}${isOpen ? "" : "(?:$|[/:])"}`, flags);
  return {
    isOfName: ({ qualified, short }) => inName.test(qualified) || inName.test(short),
    isOfPath: (path) => path !== "" && inPath.test(path),
  };
}

function escaped(text) {
  return text.replace(SPECIAL, "\\$&");
}
