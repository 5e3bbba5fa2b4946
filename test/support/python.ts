import { start } from './process.js';

/** A Python with numpy, ml_dtypes, safetensors and onnx. Tests that need it are skipped without one. */
export const PYTHON = process.env.PYTHON_WITH_NUMPY;

/** Runs Python code in a folder, and returns what it prints. */
export async function python(code: string, cwd: string): Promise<string> {
  const end = await start(PYTHON as string, ['-c', code], { cwd, env: { PYTHONUTF8: '1' } }).ended;
  if (end.code !== 0) throw new Error(end.stderr);
  return end.stdout;
}
