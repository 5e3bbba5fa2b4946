// Installs and builds whatever a checkout lacks.
import { join } from 'node:path';
import { installDependencies, modified } from './steps.mjs';

for (const folder of ['.', 'test']) {
  const installed = modified(join(folder, 'node_modules/.package-lock.json'));
  if (installed < modified(join(folder, 'package-lock.json'))) installDependencies(folder);
}
await import('./build.mjs');
