// Usage: npm run demo. It leaves its dumps in demo-output/, to be looked at with the other commands.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { CLI, ROOT } from '../paths.js';
import { runDemo } from './demo.js';

const folder = join(ROOT, 'demo-output');
rmSync(folder, { recursive: true, force: true });
runDemo({ cli: CLI, folder });
console.log('\n# Both dumps are kept. Next, try: node dist/cli/main.js ls demo-output/tensor-dumps');
