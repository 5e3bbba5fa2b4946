import { expect, test } from 'vitest';
import * as layout from '../lib/layout.js';
import { addon } from '../lib/native/addon.js';

test('lib/layout.ts is what the addon describes, as it is after `npm run layout`', () => {
  const described = Object.entries(addon().layout()).map(([name, { value }]) => [name, value]);
  expect({ ...layout }).toEqual(Object.fromEntries(described));
});
