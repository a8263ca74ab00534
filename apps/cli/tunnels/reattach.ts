import { hasEnded, type BerthClient, type LogPage } from '#client';
import { BerthError } from '#contracts';
import { exitCodeOf, explainOutcome } from '../jobs/outcome.js';
import { OutputPrinter } from '../jobs/output-printer.js';
import { watch } from '../jobs/watch.js';
import { note } from '../output/print.js';
import { Screen } from '../output/screen.js';
import { HeldTerminal } from './terminal.js';

const RECENT = { tail: 200, tailBytes: 128 * 1024 };

/** What a terminal answers: its kind, its cursor, its size, its modes, its colours and its capabilities. */
const QUERIES =
  // eslint-disable-next-line no-control-regex
  /\x1b\[(?:[>=]?0?c|\??\d+n|\??\d+\$p|>0?q|\?u|\?\d+m|(?:1[1345689]|2[01])t)|\x1b\][\d;]+(?:[a-z]*;)?\?(?:\x07|\x1b\\)|\x1bP[+$]q[^\x1b]*\x1b\\/g;

/** Old output, without the questions in it. A terminal would answer them again, and the task would get that as keys. */
export function withoutQueries(output: Uint8Array): Buffer {
  return Buffer.from(Buffer.from(output).toString('latin1').replace(QUERIES, ''), 'latin1');
}

/** Takes the terminal of a job that has one, and gives the job's exit code. */
export async function reattach(client: BerthClient, id: string): Promise<number> {
  const known = await client.query('job.get', { job: id });
  if (!known.spec.pty)
    throw new BerthError(
      'no-terminal',
      `${id} was not run with --pty; "berth logs --follow ${id}" shows its output, and "berth exec ${id} -- bash" opens a shell beside it`,
    );
  const terminal = hasEnded(known) ? undefined : new HeldTerminal(client, id);
  // If either half fails, the other must not keep the process alive.
  const leaving = new AbortController();
  async function* pages(): AsyncGenerator<LogPage> {
    let isOld = true;
    const options = { ...RECENT, follow: true, signal: leaving.signal };
    for await (const page of terminal?.output.pages(options) ?? client.logPages(id, options)) {
      if (isOld) for (const chunk of page.chunks) chunk.data = withoutQueries(chunk.data);
      isOld = false;
      yield page;
    }
  }
  const screen = new Screen();
  const printer = new OutputPrinter(screen, {
    interleaved: false,
    onRerun: ({ number }) => note(`attempt ${number}`),
  });
  const watching = watch(client, id, screen, leaving.signal);
  const [job] = await Promise.all([watching, printer.print(pages())]).finally(async () => {
    leaving.abort();
    await screen.close();
    terminal?.release();
  });
  if (job.state !== 'SUCCEEDED') note(await explainOutcome(client, job));
  return exitCodeOf(job);
}
