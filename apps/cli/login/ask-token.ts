import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { BerthError, formatCause } from '#contracts';

/** Far longer than any token, and short enough that a wrong file or an endless pipe is refused at once. */
const MAX_TOKEN_BYTES = 4096;

/** Reads a line from the terminal without showing it. */
export function promptForToken(url: string): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  // Only now has the terminal stopped echoing.
  process.stderr.write(`Token for ${url}: `);
  return new Promise((resolve) => {
    let typed = '';
    lines.once('line', (line) => {
      typed = line;
      lines.close();
    });
    lines.once('SIGINT', () => {
      lines.close();
      process.exit(130);
    });
    lines.once('close', () => {
      process.stderr.write('\n');
      resolve(typed.trim());
    });
  });
}

/** `source` names the stream in errors. */
export async function readToken(stream: AsyncIterable<Buffer>, source: string): Promise<string> {
  let read = Buffer.alloc(0);
  try {
    for await (const chunk of stream) {
      read = Buffer.concat([read, chunk]);
      if (read.length > MAX_TOKEN_BYTES) throw new Error('is too long to be a token');
    }
  } catch (error) {
    throw new BerthError('invalid', `${source}: ${formatCause(error)}`);
  }
  return read.toString().trim();
}
