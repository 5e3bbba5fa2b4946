// Where in a PyTorch model a node came from. The dynamo exporter says so in the node's metadata. The older one, which
// goes through TorchScript, puts the module in the node's name, and with `verbose=True` the stack in its doc string.
import type { SourceLine } from '../../native/format.js';
import type { Node } from '../../onnx/graph.js';
import { ENTRY, NODE } from '../../onnx/wire.js';
import { fitsIn } from '../../record/names.js';

/** For the module and for the file. A task's details have room for both beside their lists. */
const MAX_BYTES = 500;

/** From `['', 'encoder', 'encoder.fc', 'linear_3']`, whose last entry is the operation. */
function moduleInScopes(scopes: string): string | undefined {
  return [...scopes.matchAll(/'([^']*)'|"([^"]*)"/g)].map(([, single, double]) => single ?? double).at(-2);
}

/** From `/encoder/layers.0/layers.0.1/fc/Gemm`. A numbered child repeats the name of its parent. */
function moduleInName(name: string): string | undefined {
  if (!name.startsWith('/')) return undefined;
  const scopes = name.split('/').slice(1, -1);
  const isRepeated = (scope: string, next = '') => next.startsWith(scope) && /^\.\d/.test(next.slice(scope.length));
  return scopes.filter((scope, index) => !isRepeated(scope, scopes[index + 1])).join('.');
}

const framesIn = (stack: string, pattern: RegExp): SourceLine[] =>
  Array.from(stack.matchAll(pattern), ([, file, line]) => ({ file, line: Number(line) }));

const isInTorch = ({ file }: SourceLine): boolean => /-packages[\\/]torch[\\/]/.test(file);

/** The module's name as `named_modules()` gives it, and the innermost line that is not PyTorch's own. */
export function pytorchSourceOf({ name, message }: Node): { module?: string; python?: SourceLine } {
  const entries = message.messages(NODE.metadata);
  const metadata = (key: string) => entries.find((entry) => entry.string(ENTRY.key) === key)?.string(ENTRY.value);
  const scopes = metadata('pkg.torch.onnx.name_scopes');
  const module = scopes === undefined ? moduleInName(name) : moduleInScopes(scopes);
  const innermostFirst = [
    ...framesIn(metadata('pkg.torch.onnx.stack_trace') ?? '', /^ *File "(.+)", line (\d+), in /gm).reverse(),
    ...framesIn(message.string(NODE.doc), /^(.+)\((\d+)\): \S+$/gm),
  ];
  const python = innermostFirst.find((frame) => !isInTorch(frame)) ?? innermostFirst.at(0);
  return {
    module: module && fitsIn(JSON.stringify(module), MAX_BYTES) ? module : undefined,
    python: python && fitsIn(JSON.stringify(python), MAX_BYTES) ? python : undefined,
  };
}
