// The text of repro.cjs. All that comes from a model or a dump is in one JSON value, and never in its code or comments.
import { DTYPES } from '../../tensor/dtypes.js';
import { printable } from '../../text.js';
import { optionsFor } from '../runtime.js';
import type { Case, Setup, Symptom } from './symptom.js';

export const SCRIPT_FILE = 'repro.cjs';
export const DATA_FOLDER = 'test_data_set_0';

/** The script's exit status while the finding shows. */
export const SHOWS = 1;

const HEAD = `// Shows a finding of tensordump. Run it with "node repro.cjs", where ONNX Runtime is installed.
// It exits with ${SHOWS} while the finding shows, with 0 once it is gone, and with 2 if it cannot run.
// This folder holds real inputs and weights.
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { inspect } = require('node:util');
`;

const RUN = `
async function load({ runtime, options }) {
  const ort = require(require.resolve(runtime, { paths: [process.cwd(), __dirname] }));
  ort.env.wasm.numThreads = 1;
  const feeds = settings.inputs.map(({ name, type, dims, array, bytes }, i) => {
    // The values are the last field of the TensorProto.
    const file = readFileSync(join(__dirname, '${DATA_FOLDER}', \`input_\${i}.pb\`));
    const { buffer } = new Uint8Array(file.subarray(file.length - bytes));
    return [name, new ort.Tensor(type, new globalThis[array](buffer), dims)];
  });
  const quiet = { logSeverityLevel: 4 };
  const session = await ort.InferenceSession.create(join(__dirname, 'model.onnx'), { ...options, ...quiet });
  return () => session.run(Object.fromEntries(feeds), quiet);
}

function report(shows, text) {
  console.log(shows ? text : 'The finding does not show.');
  process.exitCode = shows ? ${SHOWS} : 0;
}
`;

const NUMBERS = `
function numbers({ type, data }) {
  if (type !== 'float16' || !(data instanceof Uint16Array)) return Float64Array.from(data, Number);
  return Float64Array.from(data, (bits) => {
    const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
    const size = exponent === 31 ? (fraction ? NaN : Infinity) : (fraction + Math.sign(exponent)) * 2 ** ((exponent || 1) - 15);
    return bits >> 15 ? -size : size;
  });
}
`;

const counting = (word: string, test: string): string => `${NUMBERS}
async function main() {
  const run = await load(settings.session);
  const outputs = Object.entries(await run()).filter(([, { type }]) => type.startsWith('float'));
  const counts = outputs.map(([name, tensor]) => [name, numbers(tensor).filter(${test}).length, tensor.size]);
  const [name, count, size] = counts.find(([, count]) => count > 0) ?? [];
  report(count > 0, \`${word} in \${count} of the \${size} values of \${inspect(name)}.\`);
}
`;

const MAINS: Record<Symptom['kind'], string> = {
  nan: counting('NaN', 'Number.isNaN'),
  inf: counting('Inf', '(x) => Math.abs(x) === Infinity'),
  error: `
async function main() {
  try {
    const run = await load(settings.session);
    await run();
    report(false);
  } catch (error) {
    if (!String(error).includes(settings.message)) throw error;
    report(true, \`The run fails: \${inspect(String(error), { breakLength: Infinity })}\`);
  }
}
`,
  crash: `
async function main() {
  if (process.send) return void (await (await load(settings.session))());
  require('node:child_process').fork(__filename).on('exit', (code, signal) => {
    if (code === 2) process.exitCode = 2;
    else report(code !== 0, \`The process crashes with \${signal ?? \`exit code \${code}\`}.\`);
  });
}
`,
  hang: `
async function main() {
  if (process.send) {
    const run = await load(settings.session);
    await new Promise((resolve) => process.send('loaded', resolve));
    return void (await run());
  }
  const child = require('node:child_process').fork(__filename);
  child.on('message', () => setTimeout(() => child.kill('SIGKILL'), settings.seconds * 1000).unref());
  child.on('exit', (code) => {
    if (!child.killed && code !== 0) process.exitCode = 2;
    else report(child.killed, \`The run does not end within \${settings.seconds} s.\`);
  });
}
`,
  difference: `${NUMBERS}
async function main() {
  const outputOf = async (session) => (await (await load(session))())[settings.output];
  const [actual, expected] = [await outputOf(settings.session), await outputOf(settings.reference)];
  const name = inspect(settings.output);
  if (String(actual.dims) !== String(expected.dims)) {
    return report(true, \`\${name} has the shape [\${actual.dims}], and should have [\${expected.dims}].\`);
  }
  const [a, b] = [numbers(actual), numbers(expected)];
  const at = a.findIndex((x, i) => !Object.is(x, b[i]) && !(Math.abs(x - b[i]) <= settings.tolerance));
  report(at >= 0, \`Value \${at} of \${name} is \${a[at]}, and should be \${b[at]}.\`);
}
`,
};

const TAIL = `
main().catch((error) => {
  console.error(String(error).split('\\n').map((line) => inspect(line)).join('\\n'));
  process.exitCode = 2;
});
`;

function sessionOf({ runtime, options }: Setup): object {
  return { runtime: runtime.name, seenWith: runtime.version, options: optionsFor(runtime, options) };
}

function settingsOf({ cut, symptom, worst }: Case): object {
  const inputs = [...cut.inputs].map(([name, { dtype, shape, byteLength }]) => {
    return { name, type: dtype, dims: shape, array: DTYPES[dtype].array.name, bytes: byteLength };
  });
  const error = worst?.error ?? 0;
  return {
    inputs,
    session: sessionOf(symptom.setup),
    ...(symptom.kind === 'error' && { message: symptom.message }),
    ...(symptom.kind === 'hang' && { seconds: symptom.afterMs / 1000 }),
    ...(symptom.kind === 'difference' && {
      reference: sessionOf(symptom.reference),
      output: worst?.name,
      // Half of the error that was seen, so that rounding does not pass for it once it is mended.
      tolerance: Number.isFinite(error) ? error / 2 : Number.MAX_VALUE,
    }),
  };
}

export function scriptFor(found: Case): string {
  const fields = Object.entries(settingsOf(found)).map(([key, value]) => {
    const text = (each: unknown) => printable(JSON.stringify(each));
    return `  ${key}: ${Array.isArray(value) ? `[${value.map((each) => `\n    ${text(each)},`).join('')}\n  ]` : text(value)},\n`;
  });
  return `${HEAD}\nconst settings = {\n${fields.join('')}};\n${RUN}${MAINS[found.symptom.kind]}${TAIL}`;
}
