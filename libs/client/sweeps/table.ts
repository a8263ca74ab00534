import { BerthError, checkColumns, checkValues, formatBytes, LIMITS } from '#contracts';

const ROWS_IN_A_BLOCK = 1024;
const encoder = new TextEncoder();

/** A sweep's rows. They are kept as they will be stored, in a fraction of the memory that arrays of strings take. */
export class Table {
  readonly columns: string[] = [];
  /** For each column that some row has no value for, not even an empty one: the first such row, as people know it. */
  readonly gaps = new Map<string, string>();
  rows = 0;
  private readonly blocks: Uint8Array[] = [];
  private lines: string[] = [];
  private bytes = 0;

  constructor(columns: readonly string[] = []) {
    this.addColumns(columns);
  }

  /** The rows so far are empty in them. */
  addColumns(columns: readonly string[]): void {
    checkColumns([...this.columns, ...columns]);
    this.columns.push(...columns);
  }

  /** Throws `invalid` for a row that cannot be stored, or that is one too many. */
  add(values: readonly string[]): void {
    if (this.rows === LIMITS.arraySize)
      throw new BerthError('invalid', `a sweep has at most ${LIMITS.arraySize} tasks`);
    checkValues(values);
    const line = JSON.stringify(values);
    if (line.length * 3 > LIMITS.rowBytes && encoder.encode(line).length > LIMITS.rowBytes)
      throw new BerthError('invalid', `a task's values may hold at most ${formatBytes(LIMITS.rowBytes)}`);
    this.rows++;
    if (this.lines.push(line) === ROWS_IN_A_BLOCK) this.closeBlock();
  }

  *[Symbol.iterator](): Generator<string[]> {
    this.closeBlock();
    for (const block of this.blocks)
      for (const line of new TextDecoder().decode(block).split('\n').slice(0, -1)) {
        const values = JSON.parse(line) as string[];
        yield this.columns.map((_, at) => values[at] ?? '');
      }
  }

  encode(): Uint8Array<ArrayBuffer> {
    this.closeBlock();
    const header = encoder.encode(`${JSON.stringify(this.columns)}\n`);
    const whole = new Uint8Array(header.length + this.bytes);
    let offset = 0;
    for (const block of [header, ...this.blocks]) {
      whole.set(block, offset);
      offset += block.length;
    }
    return whole;
  }

  private closeBlock(): void {
    if (this.lines.length === 0) return;
    const block = encoder.encode(`${this.lines.join('\n')}\n`);
    this.lines = [];
    this.blocks.push(block);
    if ((this.bytes += block.length) > LIMITS.parametersBytes)
      throw new BerthError(
        'invalid',
        `a sweep's values may hold at most ${formatBytes(LIMITS.parametersBytes)} in all`,
      );
  }
}

/** Says where a refusal arose: in which field, file or line. */
export function refusedAt<T>(place: string | (() => string), work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof BerthError)) throw error;
    const prefix = `${typeof place === 'string' ? place : place()}: `;
    throw new BerthError(
      'invalid',
      error.message.replace(/^/gm, () => prefix),
    );
  }
}
