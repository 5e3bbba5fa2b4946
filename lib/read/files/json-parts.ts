const PART_BYTES = 32 * 1024;

const [QUOTE, BACKSLASH, COMMA, LEFT_BRACKET, LEFT_BRACE, RIGHT_BRACKET, RIGHT_BRACE] = Buffer.from('"\\,[{]}');

/**
 * Parses a JSON array or object as a series of shorter ones, which share its items out in order. Parsed whole, a list of
 * very many tensors would take ten times the memory of its text. This only finds the commas to cut at: `JSON.parse`
 * judges all the rest.
 */
export function* parseInParts(json: Buffer, [open, close]: '[]' | '{}'): Generator<unknown> {
  let start = 0;
  const from = (end?: number) => (start > 0 ? open : '') + json.toString('utf8', start, end).trimStart();
  for (let at = 0, depth = 0, quoted = false; at < json.length && start + PART_BYTES < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) quoted = !quoted;
    else if (byte === BACKSLASH) at++;
    else if (quoted) continue;
    else if (byte === LEFT_BRACKET || byte === LEFT_BRACE) depth++;
    else if (byte === RIGHT_BRACKET || byte === RIGHT_BRACE) depth--;
    else if (byte === COMMA && depth === 1 && at - start >= PART_BYTES) {
      yield JSON.parse(from(at) + close);
      start = at + 1;
    }
  }
  const last = from();
  if (!last.startsWith(open)) throw new SyntaxError(`it does not start with ${open}`);
  yield JSON.parse(last);
}
