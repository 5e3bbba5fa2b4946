// A file of its own, which is loaded only for a vitest before 4.1: a later one deprecates this export, or lacks it.
export { getCurrentSuite, getFn, getHooks, setFn } from 'vitest/suite';
