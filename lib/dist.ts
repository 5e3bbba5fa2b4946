import { join } from 'node:path';

/** The path of a built file of this package. A module that is bundled cannot tell it from its own place. */
export const distPath = (relative: string): string => join(__dirname, relative);
