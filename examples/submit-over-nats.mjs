// Submits a job with one NATS request, and prints its id. Needs only the `nats` package.
//
//   NATS_URL=… NATS_USER=… NATS_PASSWORD=… BERTH_TOKEN=… node submit-over-nats.mjs nightly-2031-01-05 make test
import { connect } from 'nats';

const { NATS_URL, NATS_USER, NATS_PASSWORD, BERTH_TOKEN } = process.env;
const [key, ...command] = process.argv.slice(2);
if (!NATS_URL || command.length === 0) throw new Error('set NATS_URL, and give a key and a command');

const nats = await connect({ servers: NATS_URL.split(','), user: NATS_USER, pass: NATS_PASSWORD });
try {
  // After a timeout, run this again with the same key: the job is submitted once.
  const request = JSON.stringify({ token: BERTH_TOKEN, key, input: { command } });
  const reply = (await nats.request('berth.v1.commands.job.submit', request, { timeout: 10_000 })).json();
  if (reply.ok) console.log(reply.result.job);
  else console.error(`${reply.error.code}: ${reply.error.message}`);
  process.exitCode = reply.ok ? 0 : 1;
} finally {
  await nats.close();
}
