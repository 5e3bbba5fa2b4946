// Node's timers, taken as this package loads and so before a test can fake them.
import * as timers from 'node:timers';

export const { setImmediate, setTimeout, clearTimeout, setInterval, clearInterval } = timers;
