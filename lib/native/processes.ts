import { addon } from './addon.js';

/** native/os/process.h says what each does. */
interface Processes {
  processTree(root: number, marker: string): number[];
  watchSender(signal: number): void;
  cameFromTerminal(signal: number): boolean;
}

export const processes = (): Processes => addon<Processes>();
