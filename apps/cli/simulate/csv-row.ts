import { BerthError, invalid } from '#contracts';

const SHOWN_LENGTH = 40;
/** `12000`, also as a spreadsheet pads it: `12000.0`, `12000,00`. */
const PLAIN = /^\+?(\d+)(?:[.,]0+)?$/;
/** `1 048 576`, `1,048,576.00`. */
const GROUPED = /^([1-9]\d{0,2}([\s'’.,])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,]0+)?$/;
const EXPONENT = /^\d+(?:[.,]\d+)?e\+?\d+$/i;
/** Thousands in one country and decimals in the next. */
const AMBIGUOUS = /^[1-9]\d{0,2}([.,])\d{3}$/;

export interface CsvLayout {
  readonly file: string;
  readonly delimiter: string;
  readonly positions: ReadonlyMap<string, number>;
}

/** One row of a CSV file, whose errors name the file, the row and the column. */
export class CsvRow<Column extends string> {
  constructor(
    private readonly layout: CsvLayout,
    /** As a spreadsheet counts, from 1. */
    readonly number: number,
    private readonly cells: readonly string[],
  ) {}

  text(column: Column): string {
    const cell = this.cells[this.layout.positions.get(column) ?? -1]?.trim() ?? '';
    if (cell.includes('\ufffd')) throw this.error(column, 'is not UTF-8; save the file as "CSV UTF-8"');
    return cell;
  }

  requiredText(column: Column): string {
    const cell = this.text(column);
    if (!cell) throw this.error(column, 'is empty');
    return cell;
  }

  /** An empty cell gives `whenEmpty`, or an error without it. */
  wholeNumber(column: Column, max: number, whenEmpty?: number): number {
    if (whenEmpty !== undefined && !this.text(column)) return whenEmpty;
    const cell = this.requiredText(column);
    const mark = AMBIGUOUS.exec(cell)?.[1];
    // Where commas separate cells, they are not decimal marks.
    if (mark && !(mark === ',' && this.layout.delimiter === ',')) {
      throw this.error(column, `"${mark}" could mark thousands or decimals; write digits only`);
    }
    const digits = (GROUPED.exec(cell) ?? PLAIN.exec(cell))?.[1]?.replace(/\D/g, '');
    const value = Number(EXPONENT.test(cell) ? cell.replace(',', '.') : digits);
    if (!Number.isInteger(value) || value > max) {
      throw this.error(column, `expected a whole number from 0 to ${max}`);
    }
    return value;
  }

  error(column: Column, cause: string): BerthError {
    const cell = this.cells[this.layout.positions.get(column) ?? -1]?.trim();
    const got = cell ? ` (got ${JSON.stringify(cell.slice(0, SHOWN_LENGTH))})` : '';
    return invalid(`${this.layout.file}, row ${this.number}, column ${column}: ${cause}${got}`);
  }
}
