import { join } from 'node:path';

/**
 * The path of a file of the built package, given relative to `dist`. A file that is bundled into a command cannot use
 * `__dirname` for this, as that is then the bundle's folder.
 */
export const distPath = (path: string): string => join(__dirname, path);
