import { addon } from './addon.js';

/** native/os/process.h says what it does. */
interface Processes {
  processTree(root: number, marker: string): number[];
}

export const processes = (): Processes => addon<Processes>();
