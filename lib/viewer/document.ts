import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { distPath } from '../dist-path.js';
import { toJson } from '../json.js';
import type { Embedded } from './protocol.js';

/** How every report begins, and so how one is told from any other file. */
export const REPORT_START = '<!doctype html>\n<!-- tensordump report -->\n';

const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E" +
  "%3Cpath fill='%233b74e0' d='M0 0h7v7H0zM9 0h7v7H9zM0 9h7v7H0z'/%3E%3Cpath fill='%23e11d74' d='M9 9h7v7H9z'/%3E%3C/svg%3E";

const bundled = (file: string): string => readFileSync(distPath(`viewer/page/${file}`), 'utf8');
const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** JSON that cannot end the element that it is in. */
export const jsonInPage = (value: unknown): string => toJson(value).replaceAll('<', '\\u003c');

/**
 * The whole page as one file, with a policy under which only its own script and style run. Users' text is in it only as
 * the JSON of `embedded`.
 */
export function buildDocument(embedded: Embedded): { html: string; policy: string } {
  const { saved } = embedded;
  const [script, style] = [bundled('main.js'), bundled('main.css')];
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    `connect-src ${saved ? "'none'" : "'self'"}`,
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ].join('; ');
  const data = Object.entries(embedded).map(
    ([id, value]) => `<script type="application/json" id="${id}">${jsonInPage(value)}</script>`,
  );
  const html = `${saved ? REPORT_START : '<!doctype html>\n'}<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>tensordump</title>
<link rel="icon" href="${ICON}">
<style>${style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
${data.join('')}
<script>${script}</script>
</body>
</html>
`;
  return { html, policy };
}
