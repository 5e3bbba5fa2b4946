import { distPath } from '../dist-path.js';

/** Up to Yarn's Plug'n'Play, if it is there. It replaces Node's loader, so the preload can only hook that after it. */
const THROUGH_PNP = /^(.*\.pnp\.c?js"?(?=\s|$))?/;

/** NODE_OPTIONS that take the preload into every process below, ahead of the user's own preloads. */
export function nodeOptionsWithPreload(): string {
  const option = `--require "${distPath('runtimes/register.js').replace(/["\\]/g, '\\$&')}"`;
  const given = process.env.NODE_OPTIONS ?? '';
  return given.includes(option) ? given : given.replace(THROUGH_PNP, (pnp) => `${pnp} ${option} `).trim();
}
