// Which cell of a row of `sacct -P` is which column.
import { CsvError, parse } from 'csv-parse/sync';
import { didYouMean, formatList } from '#contracts';
import { invalidAt } from '../invalid-at.js';

const TIME = /^(\d{4}-.*|\d{9,}|Unknown|None|)$/;
const DURATION = /^([\d:.-]*|Partition_Limit|UNLIMITED|INVALID)$/;
const COUNT = /^[\d.]*[KM]?$/;
const TRES = /^(.+=.*)?$/;
const JOB_ID = /^\d[^\s|]*$/;
const WORD = /^\S*$/;

/** The columns that are read, and roughly what each looks like. */
const SHAPES = {
  JobID: JOB_ID,
  JobIDRaw: JOB_ID,
  Cluster: WORD,
  User: WORD,
  UID: COUNT,
  Group: WORD,
  Account: WORD,
  Partition: WORD,
  State: /^[A-Z_]+( by \d+)?\+?$/,
  Submit: TIME,
  Eligible: TIME,
  Start: TIME,
  End: TIME,
  Elapsed: DURATION,
  ElapsedRaw: COUNT,
  Suspended: DURATION,
  Timelimit: DURATION,
  TimelimitRaw: DURATION,
  NodeList: /^(\S*|None assigned)$/,
  AllocNodes: COUNT,
  NNodes: COUNT,
  ReqNodes: COUNT,
  AllocCPUS: COUNT,
  NCPUS: COUNT,
  ReqCPUS: COUNT,
  ReqMem: /^[\d.]*[KMGTP]?[nc?]?$/,
  AllocTRES: TRES,
  ReqTRES: TRES,
  ReqGRES: WORD,
};
export type Column = keyof typeof SHAPES;
const COLUMNS = new Map((Object.keys(SHAPES) as Column[]).map((column) => [column.toLowerCase(), column]));

/** sacct quotes nothing, so these may hold the separator. */
const FREE_TEXT =
  /^(jobname|(admin|system)?comment|submitline|workdir|constraints|extra|container|licenses|std(in|out|err)|wckey)$/;

/** One of each list is needed. */
const NEEDED: Column[][] = [
  ['JobID', 'JobIDRaw'],
  ['Submit', 'Eligible'],
  ['Elapsed', 'ElapsedRaw', 'Start'],
  ['Elapsed', 'ElapsedRaw', 'End'],
  ['AllocTRES', 'ReqTRES', 'AllocCPUS', 'NCPUS', 'ReqCPUS'],
];

/** What NordicHPC's Sonar asks sacct for, with no header. */
const SONAR_COLUMNS = (
  'JobID JobIDRaw User Account State Start End AveCPU AveDiskRead AveDiskWrite AveRSS AveVMSize ElapsedRaw ' +
  'ExitCode Layout MaxRSS MaxVMSize MinCPU ReqCPUS ReqMem ReqNodes Reservation Submit Suspended SystemCPU ' +
  'TimelimitRaw UserCPU NodeList Partition AllocTRES Priority JobName'
).split(' ');

/** A cell is absent if the dump lacks its column. */
export type Cells = (column: Column) => string | undefined;

/** As `--format` spells it, a name may end in a width. */
const keyOf = (name: string): string =>
  name
    .replace(/%-?\d+\s*$/, '')
    .trim()
    .toLowerCase();

function split(text: string, separator: string, isQuoted: boolean): string[] {
  if (!isQuoted || !text.includes('"')) return text.split(separator);
  try {
    return parse(text, { delimiter: separator, relax_quotes: true })[0] ?? [];
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    return text.split(separator);
  }
}

export class SacctLayout {
  private readonly keys: string[];
  private readonly positions = new Map<Column, number>();
  private readonly freeTextAt: number[];

  /** `endsInSeparator` is the difference of `sacct -p`; where it is absent, each row tells. */
  constructor(
    names: readonly string[],
    private readonly dialect: { separator: string; isQuoted?: boolean; endsInSeparator?: boolean },
  ) {
    this.keys = names.map(keyOf);
    for (const [at, key] of this.keys.entries()) {
      const column = COLUMNS.get(key);
      if (column && !this.positions.has(column)) this.positions.set(column, at);
    }
    this.freeTextAt = this.keys.flatMap((key, at) => (FREE_TEXT.test(key) ? at : []));
  }

  /** If the line is a header. Its separator is `|`, or another by `--delimiter` or a spreadsheet. */
  static ofHeader(text: string): SacctLayout | undefined {
    const separator = /[^\w\s%"-]+|\t/.exec(text)?.[0];
    if (!separator || !/jobid/i.test(text)) return undefined;
    const isQuoted = separator !== '|' || text.includes('"');
    const names = split(text, separator, isQuoted);
    const endsInSeparator = names.at(-1)?.trim() === '';
    const layout = new SacctLayout(names.slice(0, endsInSeparator ? -1 : undefined), {
      separator,
      isQuoted,
      endsInSeparator,
    });
    // A line that quotes the sacct command has the names too, but more than a word in some cell.
    const isHeader = layout.has('JobID', 'JobIDRaw') && !layout.keys.some((key) => / -/.test(key));
    return isHeader ? layout : undefined;
  }

  /** If the line is a row in Sonar's layout: it is as wide, and all that is read from it has the right shape. */
  static ofSonarRow(text: string): SacctLayout | undefined {
    const layout = new SacctLayout(SONAR_COLUMNS, { separator: '|' });
    const cells = text.split('|');
    const isSonar =
      cells.length >= SONAR_COLUMNS.length &&
      /^\d+:\d+$/.test(cells[SONAR_COLUMNS.indexOf('ExitCode')] ?? '') &&
      /^\d{4}/.test(cells[SONAR_COLUMNS.indexOf('Submit')] ?? '') &&
      layout.fits(cells, 0, Infinity, 0);
    return isSonar ? layout : undefined;
  }

  has(...anyOf: Column[]): boolean {
    return anyOf.some((column) => this.positions.has(column));
  }

  /** Throws if a replay needs a column that is not here. */
  check(label: string): void {
    const missing = NEEDED.find((anyOf) => !this.has(...anyOf));
    if (!missing) return;
    const slip = this.keys.filter((key) => !COLUMNS.has(key)).find((key) => didYouMean(key, missing));
    const advice = slip ? `, but has "${slip}"` : '';
    throw invalidAt(
      label,
      `has no column ${formatList(missing, 'or')}${advice}. "berth whatif --help" has the sacct command to run`,
    );
  }

  /** The cells of a row, or why they cannot be told. */
  read(text: string): Cells | string {
    const { separator, isQuoted = false, endsInSeparator = true } = this.dialect;
    const cells = split(text, separator, isQuoted);
    if (endsInSeparator && cells.length > this.keys.length && cells.at(-1)?.trim() === '') cells.pop();
    if (cells.length < this.keys.length) return 'fewer cells than there are columns';
    const aligned = cells.length === this.keys.length ? cells : this.realign(cells);
    if (!aligned) return 'more cells than there are columns';
    return (column) => aligned[this.positions.get(column) ?? -1]?.trim();
  }

  /**
   * Each separator within free text shifts all later cells by one. So nothing is shifted before the first such
   * column, and everything by the whole excess after the last. Between two, the one shift is taken at which the cells
   * have the shapes of their columns. The free text itself is not needed.
   */
  private realign(cells: string[]): string[] | undefined {
    const excess = cells.length - this.keys.length;
    if (this.freeTextAt.length === 0) return undefined;
    const aligned = cells.slice(0, this.keys.length);
    let shift = 0;
    for (const [nth, from] of this.freeTextAt.entries()) {
      const next = this.freeTextAt[nth + 1];
      const to = next ?? this.keys.length;
      const read = [...this.positions.values()].filter((at) => at > from && at < to);
      if (read.length === 0) continue;
      const shifts: number[] = [];
      for (let by = next === undefined ? excess : shift; by <= excess; by++)
        if (this.fits(cells, from, to, by)) shifts.push(by);
      if (shifts.length !== 1) return undefined;
      shift = shifts[0] ?? 0;
      for (const at of read) aligned[at] = cells[at + shift] ?? '';
    }
    return aligned;
  }

  private fits(cells: string[], from: number, to: number, shift: number): boolean {
    return [...this.positions].every(
      ([column, at]) => at < from || at >= to || SHAPES[column].test(cells[at + shift]?.trim() ?? ''),
    );
  }
}
