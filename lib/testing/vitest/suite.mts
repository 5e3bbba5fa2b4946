// A file of its own, which is loaded only for a vitest before 4.1: a later one deprecates this export, or lacks it.
// A computed name in `import()` would not do, as the vm pools of vitest 4.0 cannot resolve one.
export { getCurrentSuite, getFn, getHooks, setFn } from 'vitest/suite';
