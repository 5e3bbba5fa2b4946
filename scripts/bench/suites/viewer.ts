// The viewer as a user meets it: from the start of the command, or from a key, to what Chromium shows.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { TensorDumpCollector } from '../../../dist/index.js';
import { CHROMIUM, launchChromium } from '../../../test/viewer/chromium.js';
import { CLI, ROOT } from '../../paths.js';
import { command, record } from '../command-rows.js';
import { execute, median, noise, type Row, race, type Suite } from '../measure.js';
import { isBuilt, pretrained } from '../onnx/models.js';

type Browser = Awaited<ReturnType<typeof launchChromium>>;
type Page = Awaited<ReturnType<Browser['newPage']>>;

const ROUNDS = 3;
const SECOND = { under: 1000 };
const CLICK = { under: 200 };
const CLICKS = 12;

/** Steps of 250 tasks. The last output holds a NaN, so that the page starts as far into the dump as it can. */
function layers(records: number) {
  return (dump: TensorDumpCollector) => {
    const values = Array.from({ length: 251 }, (_, i) => noise(16, i + 1));
    for (let i = 0; i < records / 2; i++) {
      const [x, y] = [values[i % 250], values[(i % 250) + 1]];
      if (i > 0 && i % 250 === 0) dump.nextStep();
      const task = dump.beginTask(`layer${i % 250}`, { inputs: { x } });
      task.end({ [`y${i % 250}`]: i === records / 2 - 1 ? y.map(Math.log) : y });
    }
  };
}

/** Looks at every frame, where Playwright's own waits come to look only twice a second. */
const appearanceOf = (selector: string) => `new Promise((resolve, reject) => {
  const look = () => (document.querySelector(${JSON.stringify(selector)}) ? resolve() : requestAnimationFrame(look));
  look();
  setTimeout(() => reject(new Error(${JSON.stringify(`never shown: ${selector}`)})), 60000);
})`;

/** The milliseconds from the start of the action until each selector has matched in turn. */
type Timer = (action: () => Promise<unknown>, ...selectors: string[]) => Promise<number>;

interface Session {
  page: Page;
  /** Starts the command, and opens the address that it prints. */
  open(): Promise<void>;
  time: Timer;
  largestAnswerMiB(): number;
  /** Undefined where the system does not tell. */
  peakMiB(): number | undefined;
}

/** The median of each figure over a few sessions, each with a new server and a new tab. */
async function sessions(browser: Browser, paths: string[], use: (session: Session) => Promise<Row[]>): Promise<Row[]> {
  const rounds: Row[][] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    let server: ReturnType<typeof start> | undefined;
    let largest = 0;
    page.on('response', (response) => {
      largest = Math.max(largest, Number(response.headers()['content-length']));
    });
    const open = async () => {
      server = start(paths);
      await page.goto(String((await once(server.stdout, 'data'))[0]), { waitUntil: 'commit' });
    };
    const time: Timer = async (action, ...selectors) => {
      const began = performance.now();
      await action();
      for (const selector of selectors) await page.evaluate(appearanceOf(selector));
      return performance.now() - began;
    };
    const peakMiB = () => {
      const status = `/proc/${server?.pid}/status`;
      return existsSync(status) ? Number(/VmHWM:\s*(\d+)/.exec(readFileSync(status, 'utf8'))?.[1]) / 1024 : undefined;
    };
    try {
      rounds.push(await use({ page, open, time, peakMiB, largestAnswerMiB: () => largest / 2 ** 20 }));
    } finally {
      await page.close();
      server?.kill();
    }
  }
  return rounds[0].map((row, i) => ({ ...row, ours: median(rounds.map((rows) => rows[i].ours)) }));
}

function start(paths: string[]) {
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };
  return spawn(process.execPath, [CLI, 'view', ...paths, '--no-open'], { env, stdio: ['ignore', 'pipe', 'ignore'] });
}

const ms = (work: string, ours: number, target?: Row['target']): Row => ({ work, unit: 'ms', ours, target });

function costs({ peakMiB, largestAnswerMiB }: Session): Row[] {
  const peak = peakMiB();
  return [
    { work: '… the largest answer to the browser', unit: 'MiB', ours: largestAnswerMiB(), target: { under: 1 } },
    ...(peak ? [{ work: "… the server's peak memory", unit: 'MiB', ours: peak, target: { under: 300 } } as const] : []),
  ];
}

async function* manyRecords(browser: Browser, folder: string, records: number): AsyncIterable<Row> {
  const path = record(folder, layers(records));
  const report = join(folder, 'report.html');
  const { check } = await race({ check: command('check', path) }, ROUNDS);
  const limit = { name: 'check', cost: check };
  const size = `${records.toLocaleString('en-US')} records`;
  yield* await sessions(browser, [path], async (session) => {
    const { page, time } = session;
    const painted = await time(session.open, 'h1', '.charts canvas');
    const filled = painted + (await time(async () => {}, 'tr[aria-current=true]', '.heatmap canvas'));
    const rows = [
      { ...ms(`view, ${size}: from the command to the answer and the chart`, painted, SECOND), limit },
      ms('… and to the table and the heatmap', filled),
    ];
    if (records < 1e6) return rows;
    await page.waitForSelector('[aria-label="Over the steps"]');
    const firstRow = (name: string) => `tbody tr:first-child [title="${name}"]`;
    return [
      ...rows,
      ms('… the tensor before', await time(() => page.keyboard.press('k'), '.title [title="x"]'), SECOND),
      ms('… a search', await time(() => page.fill('[type=search]', 'y17'), firstRow('y17')), SECOND),
      ms('… the search cleared', await time(() => page.fill('[type=search]', ''), 'tr[aria-current=true]'), SECOND),
      ms('… sorted', await time(() => page.click('th[data-column=faults] button'), firstRow('y249')), SECOND),
      ...costs(session),
    ];
  });
  const { saving } = await race({ saving: command('view', path, '--html', report) }, 1);
  yield { ...ms(`view --html, ${size}`, saving), limit, remark: `${(statSync(report).size / 1e6).toFixed(1)} MB` };
  rmSync(path, { recursive: true });
}

async function* largeTensor(browser: Browser, folder: string, data: Float32Array, shape: number[], slices: string[]) {
  const path = record(folder, (dump) => dump.record('large', { data, shape }));
  yield* await sessions(browser, [path], async (session) => {
    const { page, time } = session;
    const work = `view, a tensor of 1.1 GB, [${shape.join(', ')}]: from the command to its heatmap`;
    const rows = [ms(work, await time(session.open, '.heatmap canvas'), SECOND)];
    for (const slice of slices) {
      await page.fill('[aria-label=Slice]', slice);
      const answered = page.waitForResponse(/plane/);
      const enter = () => page.keyboard.press('Enter').then(() => answered);
      rows.push(ms(`… the slice ${slice}`, await time(enter, '.values[aria-busy=false]'), SECOND));
    }
    return [...rows, ...costs(session)];
  });
  rmSync(path, { recursive: true });
}

/** Two steps of the pretrained decoder, recorded node by node. */
function decoderRun(folder: string, precision: string): string {
  const [dir, model] = [join(folder, precision), join(pretrained('distilgpt2'), '..', '..')];
  const program = [join(ROOT, 'test/models/fixtures/program.mjs'), 'write', model, precision, '{"seed":1}'];
  execute(process.execPath, [CLI, 'run', '--dump-tensor', '--dir', dir, '--', process.execPath, ...program]);
  return dir;
}

/** Runs in the page: the milliseconds from a click on one of some elements until the frame that has all its answers. */
const clickOn = (selector: string, turn: number) => `new Promise((resolve) => {
  const all = document.querySelectorAll(${JSON.stringify(selector)});
  const began = performance.now();
  all[${turn} * 7 % all.length].click();
  const look = () =>
    document.querySelector('[aria-busy=true]') ? requestAnimationFrame(look) : setTimeout(() => resolve(performance.now() - began));
  requestAnimationFrame(look);
})`;

async function* decoder(browser: Browser, folder: string): AsyncIterable<Row> {
  const [quantized, plain] = ['q8', 'fp32'].map((precision) => decoderRun(folder, precision));
  const cases = { distilgpt2: [plain], 'distilgpt2 in 8 bits against float32': [quantized, plain] };
  for (const [name, paths] of Object.entries(cases)) {
    yield* await sessions(browser, paths, async ({ page, time, open }) => {
      const rows = [ms(`view, ${name}: from the command to the heatmap`, await time(open, '.heatmap canvas'))];
      await page.click('[role=tab]:text("Modules")');
      const targets = {
        module: '.tree .entry',
        row: 'tbody tr[aria-current=false]',
        node: '.flow [aria-current=false]',
      };
      const times: Record<string, number[]> = { module: [], row: [], node: [] };
      await page.waitForSelector(targets.module);
      for (let turn = 1; turn <= CLICKS; turn++) {
        for (const [kind, selector] of Object.entries(targets))
          if ((await page.locator(selector).count()) > 0)
            times[kind].push(await page.evaluate(clickOn(selector, turn)));
      }
      const all = Object.values(times).flat();
      return [
        ...rows,
        ...Object.entries(times).map(([kind, own]) =>
          ms(`… a click on a ${kind}, until all is drawn`, median(own), CLICK),
        ),
        ms('… the slowest of these clicks', Math.max(...all), CLICK),
      ];
    });
  }
}

export const suite: Suite = async function* (folder) {
  if (!CHROMIUM) return console.log('| skipped: there is no chromium on the PATH or in $CHROMIUM |');
  const browser = await launchChromium();
  try {
    for (const records of [1e3, 1e6]) yield* manyRecords(browser, folder, records);
    if (isBuilt(pretrained('distilgpt2'))) yield* decoder(browser, folder);
    const data = noise(2 ** 28);
    yield* largeTensor(browser, folder, data, [2 ** 14, 2 ** 14], ['9000:11000,3000:5000', ':,7']);
    yield* largeTensor(browser, folder, data, [256, 1024, 1024], ['200,:,:', ':,:,5']);
  } finally {
    await browser.close();
  }
};
