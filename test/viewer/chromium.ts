import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const onPath = (name: string) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name));

/** The browser for tests and the benchmark: $CHROMIUM, or one on the PATH. They are skipped without one. */
export const CHROMIUM =
  process.env.CHROMIUM || ['chromium', 'chromium-browser', 'google-chrome'].flatMap(onPath).find(existsSync);

const OFFLINE = ['--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'];

export const launchChromium = () =>
  chromium.launch({ executablePath: CHROMIUM, args: ['--disable-gpu', '--no-first-run', ...OFFLINE] });
