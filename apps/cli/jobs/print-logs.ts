import type { BerthClient, LogOptions } from '#client';
import type { JobSummary } from '#contracts';
import { note } from '../output/print.js';
import { Screen } from '../output/screen.js';
import { AttemptFeed } from './attempt-feed.js';
import { OutputPrinter, type OutputStyle } from './output-printer.js';

/** Prints a job's stored output, with every attempt in turn. */
export async function printLogs(
  client: BerthClient,
  { id, tasks }: JobSummary,
  { prefix, timestamps, ...options }: LogOptions & Pick<OutputStyle, 'prefix' | 'timestamps'>,
): Promise<void> {
  const interleaved = tasks.total > 1 && options.task === undefined;
  const screen = new Screen();
  const printer = new OutputPrinter(screen, {
    interleaved,
    prefix,
    timestamps,
    follow: options.follow,
    findLastAttempts: () => feed.catchUp(),
    onRerun: ({ number }) => (interleaved || options.attempt ? undefined : note(`attempt ${number}`)),
  });
  const feed: AttemptFeed = new AttemptFeed(client, id, {
    onLastAttempt: (attempt) => printer.noteLastAttempt(attempt),
  });
  try {
    const printing = printer.print(client.logPages(id, options));
    await (interleaved && options.follow ? feed.followDuring(printing) : printing);
    await printer.finish();
  } finally {
    await screen.close();
  }
}
