import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const onPath = (name: string) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, name));

export const findProgram = (...names: string[]) => names.flatMap(onPath).find(existsSync);

/** The browser for tests and the benchmark: $CHROMIUM, or one on the PATH. They are skipped without one. */
export const CHROMIUM = process.env.CHROMIUM || findProgram('chromium', 'chromium-browser', 'google-chrome');

export const OFFLINE = [
  '--no-first-run',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

/** WebGL and WebGPU on SwiftShader, which needs no GPU. */
export const SOFTWARE_GPU = [
  '--enable-unsafe-webgpu',
  '--use-webgpu-adapter=swiftshader',
  '--use-angle=swiftshader',
  '--enable-unsafe-swiftshader',
];

export const launchChromium = (gpu = ['--disable-gpu']) =>
  chromium.launch({ executablePath: CHROMIUM, args: [...gpu, ...OFFLINE] });
