// Makes the Python environment and the pretrained models under .tools, as far as they are missing or out of date.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../paths.js';

const PINS = join(__dirname, 'environment.yml');
const BUILDER = join(__dirname, 'builder');
const PREFIX = join(ROOT, '.tools', 'models-python');

export const PYTHON = join(PREFIX, 'bin', 'python');
export const PYTHON_ENV = { ...process.env, PYTHONDONTWRITEBYTECODE: '1', HF_HUB_DISABLE_PROGRESS_BARS: '1' };

/** Calls `make` unless the folder was made from these very sources. Its stamp is written last. */
function refresh(folder: string, sources: string[], make: () => void): void {
  const hash = createHash('sha256');
  for (const source of sources) hash.update(readFileSync(source));
  const key = hash.digest('hex');
  const stamp = join(folder, 'sources.sha256');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === key) return;
  console.error(`Making ${folder}`);
  make();
  writeFileSync(stamp, key);
}

function execute(command: string, args: string[]): void {
  execFileSync(command, args, { env: PYTHON_ENV, stdio: ['ignore', 2, 2] });
}

export function buildPython(): void {
  refresh(PREFIX, [PINS], () => {
    try {
      execute('micromamba', ['create', '--yes', '--quiet', '--prefix', PREFIX, '--file', PINS]);
    } catch (cause) {
      throw new Error('The test models need a Python with PyTorch, which micromamba could not install.', { cause });
    }
  });
}

/** The folder of a model that builder/__main__.py lists. */
export function buildModel(name: string): string {
  const folder = join(ROOT, '.tools', 'models', name);
  const sources = readdirSync(BUILDER).filter((file) => file.endsWith('.py'));
  refresh(folder, [PINS, ...sources.sort().map((file) => join(BUILDER, file))], () => {
    buildPython();
    const [fresh, stale] = [`${folder}.new`, `${folder}.old`];
    for (const leftover of [fresh, stale]) rmSync(leftover, { recursive: true, force: true });
    execute(PYTHON, [BUILDER, name, fresh]);
    mkdirSync(folder, { recursive: true });
    renameSync(folder, stale);
    renameSync(fresh, folder);
    rmSync(stale, { recursive: true });
  });
  return folder;
}

/** The folder of a peer's package, such as `name==1.0`, for PYTHONPATH. It uses the libraries of the environment. */
export function buildPackage(pin: string): string {
  const folder = join(ROOT, '.tools', 'peers', pin);
  refresh(folder, [PINS], () => {
    buildPython();
    execute(PYTHON, ['-m', 'pip', 'install', '--quiet', '--upgrade', '--no-deps', '--target', folder, pin]);
  });
  return folder;
}
