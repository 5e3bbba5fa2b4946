// vitest's global set-up: brings dist up to date with lib before the first run, and before each rerun in watch mode.
import { spawnSync } from 'node:child_process';
import type { TestProject } from 'vitest/node';
import { ROOT } from './process.js';

// In a process of its own, since a failed step ends the process that runs it.
function compile(): void {
  const script = "import('./scripts/dist.mjs').then((dist) => dist.updateDist())";
  const { status, stderr } = spawnSync(process.execPath, ['-e', script], { cwd: ROOT, encoding: 'utf8' });
  if (status !== 0) throw new Error(`lib does not compile:\n${stderr}`);
}

export default function setup(project: TestProject): void {
  compile();
  project.onTestsRerun(compile);
}
