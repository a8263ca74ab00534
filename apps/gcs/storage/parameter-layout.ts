import { BerthError, checkColumns, checkValues, formatBytes, LIMITS, parseJson } from '#contracts';

export const NEWLINE = 0x0a;

/** What is kept with a table of parameters, so that a row is found without reading those before it. */
export interface ParameterLayout {
  columns: string[];
  rows: number;
  /** For each part of the file, how many lines have ended before it. */
  linesBefore: number[];
}

const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

function stringsOf(line: Uint8Array): string[] {
  let text: string;
  try {
    text = decoder.decode(line);
  } catch {
    throw new BerthError('invalid', 'is not UTF-8');
  }
  const values = parseJson(text);
  if (Array.isArray(values) && values.every((value) => typeof value === 'string')) return values;
  throw new BerthError('invalid', 'expected an array of strings');
}

/** Checks a table as its parts arrive, and notes where its lines are. */
export class LayoutScanner {
  private columns: string[] = [];
  private lines = 0;
  private readonly linesBefore: number[] = [];
  private unfinished: Uint8Array = new Uint8Array(0);

  see(part: Uint8Array): void {
    this.linesBefore.push(this.lines);
    const bytes = Buffer.concat([this.unfinished, part]);
    let start = 0;
    try {
      for (let end; (end = bytes.indexOf(NEWLINE, start)) >= 0; start = end + 1, this.lines++)
        this.check(bytes.subarray(start, end));
      this.unfinished = bytes.subarray(start);
      checkLength(this.unfinished);
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      throw new BerthError('invalid', `parameters, line ${this.lines + 1}: ${error.message}`);
    }
  }

  finish(): ParameterLayout {
    const { columns, lines, linesBefore } = this;
    if (this.unfinished.length > 0)
      throw new BerthError('invalid', `parameters, line ${lines + 1}: does not end with a newline`);
    if (lines < 2) throw new BerthError('invalid', 'parameters: expected a line of columns, and then rows');
    return { columns, rows: lines - 1, linesBefore };
  }

  private check(line: Uint8Array): void {
    checkLength(line);
    const values = stringsOf(line);
    if (this.lines === 0) {
      if (values.length === 0) throw new BerthError('invalid', 'names no column');
      checkColumns(values);
      this.columns = values;
    } else if (this.lines > LIMITS.arraySize)
      throw new BerthError('invalid', `a sweep has at most ${LIMITS.arraySize} rows`);
    else if (values.length > this.columns.length)
      throw new BerthError('invalid', 'has more values than there are columns');
    else checkValues(values);
  }
}

function checkLength(line: Uint8Array): void {
  if (line.length > LIMITS.rowBytes)
    throw new BerthError('invalid', `is longer than ${formatBytes(LIMITS.rowBytes)}`);
}
