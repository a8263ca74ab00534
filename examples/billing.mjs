// Totals GPU-hours for each project that the token may read. Needs only the `nats` package.
//
//   NATS_URL=… NATS_USER=… NATS_PASSWORD=… BERTH_TOKEN=… node billing.mjs books.json
//
// The bus says when there is something new, and the ledger says what. A subscriber that sees only its own
// projects cannot tell a lost event from someone else's, but the ledger's pages have no gaps.
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';

const { NATS_URL, NATS_USER, NATS_PASSWORD, BERTH_TOKEN } = process.env;
const [file] = process.argv.slice(2);
if (!NATS_URL || !BERTH_TOKEN || !file)
  throw new Error('set NATS_URL and BERTH_TOKEN, and name a file for the books');

const LOOK_ANYWAY_MS = 5000;
const books = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : { position: 0, gpuHours: {} };
const gpuHours = new Map(Object.entries(books.gpuHours));

const nats = await connect({
  servers: NATS_URL.split(','),
  user: NATS_USER,
  pass: NATS_PASSWORD,
  maxReconnectAttempts: -1,
  waitOnFirstConnect: true,
});

async function query(name, input) {
  const request = JSON.stringify({ token: BERTH_TOKEN, input });
  while (!nats.isClosed()) {
    // No reply means that gcs or NATS is away for a moment.
    const reply = await nats.request(`berth.v1.queries.${name}`, request, { timeout: 5000 }).then(
      (message) => message.json(),
      () => undefined,
    );
    if (reply?.ok) return reply.result;
    // `diverged` ends up here: the ledger was restored from a backup, and lacks events that were billed.
    if (reply && !reply.error.retryable) throw new Error(`${reply.error.code}: ${reply.error.message}`);
    await sleep(250);
  }
  throw new Error('the connection to NATS is closed', { cause: await nats.closed() });
}

function bill({ time, data: { project, devices = [], startedAtMs, endedAtMs } }) {
  const gpus = devices.filter((device) => device.gpuIndex !== undefined && !device.adminAccess);
  if (gpus.length === 0 || startedAtMs === undefined) return;
  const held = gpus.reduce((sum, gpu) => sum + (gpu.shareMillis ?? 1000) / 1000, 0);
  // A lost node never reports an end, so its attempts are billed until the loss was recorded.
  const hours = Math.max((endedAtMs ?? Date.parse(time)) - startedAtMs, 0) / 3_600_000;
  gpuHours.set(project, (gpuHours.get(project) ?? 0) + held * hours);
}

async function catchUp() {
  for (;;) {
    const { entries, next, head } = await query('events.list', { after: books.position, hash: books.hash });
    if (next.position === books.position) return;
    for (const event of entries.map(({ text }) => JSON.parse(text)))
      if (event.type === 'attempt.ended') bill(event);
    // The totals and the cursor change in one rename, so a crash can neither repeat an event nor skip one.
    Object.assign(books, next, { gpuHours: Object.fromEntries(gpuHours) });
    writeFileSync(`${file}.new`, JSON.stringify(books), { flush: true });
    renameSync(`${file}.new`, file);
    console.log(JSON.stringify({ position: books.position, gpuHours: books.gpuHours }));
    if (next.position >= head.position) return;
  }
}

let news = new AbortController();
const { projects = ['*'] } = await query('whoami', {});
for (const project of projects) {
  nats.subscribe(`berth.v1.events.attempt.ended.${project}`, {
    callback: (error, message) => {
      if (error) console.error(`no notices for ${project}, so its totals may lag: ${error.message}`);
      // A rebuilt stream announces old events again.
      else if (Number(message.json().sequence) > books.position) news.abort();
    },
  });
}
for (;;) {
  news = new AbortController();
  await catchUp();
  await sleep(LOOK_ANYWAY_MS, undefined, { signal: news.signal }).catch(() => undefined);
}
