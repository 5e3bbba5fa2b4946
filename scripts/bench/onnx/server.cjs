// Usage: server.cjs MODEL TOKENS. Embeds a sentence for each request, and prints its port on the loopback address.
// GET /good/ID and /bad/ID answer whether the embedding is finite, /memory gives the resident MiB, and /stop ends it.
const { createServer } = require('node:http');
const { withLabel } = require('../../../dist/index.js');
const { ort, sentences } = require('./workloads.cjs');

/** A request with no token to attend to, whose mean embedding is 0 / 0. */
const emptied = (feeds) => ({ ...feeds, attention_mask: feeds.token_type_ids });

async function main(path, tokens) {
  const session = await ort.InferenceSession.create(path);
  const server = createServer(async (request, response) => {
    const [, action, id] = request.url.split('/');
    if (action === 'memory') return response.end(String(process.memoryUsage.rss() / 2 ** 20));
    if (action === 'stop') return response.end(() => server.close().closeAllConnections());
    const feeds = sentences([1, Number(tokens)], Number(id));
    const { embedding } = await withLabel(`request ${id}`, () =>
      session.run(action === 'bad' ? emptied(feeds) : feeds),
    );
    response.end(String(Number.isFinite(embedding.data[0])));
  });
  server.listen(0, '127.0.0.1', () => console.log(server.address().port));
}

void main(...process.argv.slice(2));
