import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, node } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { CHROMIUM, OFFLINE } from './chromium.js';
import { logRun, serve, view } from './viewing.js';

/** With it, `$BROWSER` is what gets started. */
const NO_DESKTOP = { DISPLAY: '', WAYLAND_DISPLAY: '', XDG_CURRENT_DESKTOP: 'X-Generic' };

/** The status of a request that is sent as it is given, which `fetch` would tidy. */
const statusOf = (url: string, options) =>
  new Promise((resolve, reject) => {
    request(url, options, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end();
  });

test('prints only its address on standard output, with a new token each time', async () => {
  const run = logRun();
  const [first, second] = await Promise.all([serve(run), serve(run)]);
  expect(first.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}\/$/);
  expect(new URL(first.url).pathname).not.toBe(new URL(second.url).pathname);
  first.child.kill('SIGINT');
  expect(await first.ended).toMatchObject({ signal: 'SIGINT', stdout: `${first.url}\n` });
});

test('shows nothing without the token, to a foreign Host, or outside the dump', async () => {
  const { url } = await serve(logRun());
  const { pathname, port } = new URL(url);
  const token = pathname.slice(1, -1);
  const cases = [
    [200, { path: `/${token}/overview` }],
    [302, { path: `/${token}` }],
    [200, { headers: { host: 'localhost:9' } }],
    ...['/', '//', '/overview', `/${token.slice(1)}/`, `/${token}0/`, `/${'0'.repeat(32)}/overview`].map((path) => [
      403,
      { path },
    ]),
    ...[`example.test:${port}`, '127.0.0.1.example.test', 'notlocalhost'].map((host) => [403, { headers: { host } }]),
    ...['../../package.json', 'page/main.js', 'constructor', '%'].map((path) => [404, { path: `/${token}/${path}` }]),
    [405, { method: 'POST' }],
  ];
  for (const [status, options] of cases) expect([await statusOf(url, options), options]).toEqual([status, options]);
});

test.runIf(process.platform === 'linux')('listens on loopback alone', async () => {
  const port = Number(new URL((await serve(logRun())).url).port)
    .toString(16)
    .toUpperCase()
    .padStart(4, '0');
  const listening = [...readFileSync('/proc/net/tcp', 'utf8').matchAll(new RegExp(` (\\w+):${port} 0+:0+ 0A `, 'g'))];
  expect(listening.map(([, address]) => address)).toEqual(['0100007F']);
});

test('lets the page run only its own script, and carries the licences of its libraries', async () => {
  const response = await fetch((await serve(logRun())).url);
  const policy = response.headers.get('content-security-policy');
  expect(policy).toMatch(
    /^default-src 'none'; script-src 'sha256-[^']+'; style-src 'sha256-[^']+'; connect-src 'self';/,
  );
  expect(policy).not.toContain('unsafe');
  expect(response.headers.get('referrer-policy')).toBe('no-referrer');
  expect(await response.text()).toMatch(/preact [\d.]+\s+The MIT License.*uplot [\d.]+\s+The MIT License/s);
});

test.runIf(process.platform === 'linux')(
  'starts the browser with an address that works once, for this user',
  async () => {
    const browser = join(scratch(), 'browser');
    writeFileSync(browser, '#!/bin/sh\necho "$1" > "$0.url"\n');
    chmodSync(browser, 0o755);
    const { url } = await view([logRun()], {
      env: { ...NO_DESKTOP, BROWSER: browser },
    });
    await expect.poll(() => readFileSync(`${browser}.url`, 'utf8'), { timeout: 60_000 }).toMatch(/^http.*\n$/);
    const ticket = readFileSync(`${browser}.url`, 'utf8').trim();
    expect(ticket).not.toContain(new URL(url).pathname.slice(1, -1));
    if (process.getuid?.() === 0) {
      const asNobody = `process.setuid(65534); require('http').get(process.argv[1], (r) => console.log(r.resume().statusCode))`;
      expect((await node(['-e', asNobody, ticket])).stdout).toBe('403\n');
    }
    expect((await fetch(ticket)).url).toBe(url);
    expect((await fetch(ticket)).status).toBe(403);
  },
);

test.runIf(process.platform === 'linux' && CHROMIUM)('starts a real browser, which arrives on the answer', async () => {
  const folder = scratch();
  const browser = join(folder, 'browser');
  const flags = ['--headless', '--no-sandbox', '--disable-gpu', ...OFFLINE, `--user-data-dir=${folder}/profile`];
  const call = `'${CHROMIUM}' ${flags.map((flag) => `'${flag}'`).join(' ')} --dump-dom "$1" > "$0.part"`;
  writeFileSync(browser, `#!/bin/sh\n${call}\nmv "$0.part" "$0.html"\n`, { mode: 0o755 });
  await view([logRun()], { env: { ...NO_DESKTOP, BROWSER: browser } });
  const page = expect.poll(() => readFileSync(`${browser}.html`, 'utf8'), { timeout: 100_000 });
  await page.toMatch(/<h1[^>]*>NaN born in log/);
});

test('answers a wrong question with its cause, and goes on', async () => {
  const { ask } = await serve(logRun());
  await expect(ask('tensor', { at: -1 })).rejects.toThrow("at: expected a whole number, 0 or more, received '-1'");
  await expect(ask('tensor', { at: 12 })).rejects.toThrow('the dump has no tensor number 12');
  await expect(ask('tensor', { name: 'y', step: 1 })).rejects.toThrow('the dump has no tensor "y" at step 1');
  await expect(ask('rows', { sort: 'toString' })).rejects.toThrow('sort: expected one of name, at');
  await expect(ask('plane', { slice: '2,:' })).rejects.toThrow('expected an index from -2 to 1');
  await expect(ask('plane', { slice: '1:1' })).rejects.toThrow('expected one that is not empty');
  expect(await ask('chart', { from: 50, to: 20 })).toMatchObject({ count: 0, buckets: [] });
});

test('refuses a wrong call with status 2 and its cause', async () => {
  const run = logRun();
  const { port } = new URL((await serve(run)).url);
  const cases = [
    [[run, '--port', port], `port ${port} is in use`],
    [[run, '--port', '65536'], 'Expected a port from 0 to 65535'],
    [[run, '--port', '1', '--html', 'x.html'], 'cannot be used with'],
    [[run, '--atol', '1'], '--atol needs a second dump'],
    [[run, '--rank-a', '1'], '--rank-a needs a second dump'],
    [[join(run, 'missing')], 'there is no dump at'],
  ] as const;
  for (const [args, message] of cases) {
    expect(await cli(['view', '--no-open', ...args])).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  }
});
