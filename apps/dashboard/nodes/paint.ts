import type { NodeTile } from '#contracts';
import { percentOf, statusOf, type Measure } from './status.js';

const WANTED_HEIGHT = 230;
const PITCH = { min: 6, max: 30 };
const USE_LEVELS = 4;

export interface Grid {
  /** From one cell to the next, in CSS pixels. */
  pitch: number;
  columns: number;
  rows: number;
}

export function gridOf(count: number, width: number): Grid {
  const fitting = Math.floor(Math.sqrt((width * WANTED_HEIGHT) / Math.max(count, 1)));
  const pitch = Math.min(Math.max(fitting, PITCH.min), PITCH.max);
  const columns = Math.max(Math.floor(width / pitch), 1);
  return { pitch, columns, rows: Math.ceil(count / columns) };
}

export const cellSize = ({ pitch }: Grid): number => pitch - Math.ceil(pitch / 10);

/** The name of the theme's colour for a cell. */
function colourOf(tile: NodeTile, measure: Measure): string {
  const status = statusOf(tile);
  if (status !== 'ALIVE') return `--${status.toLowerCase()}`;
  return `--use-${Math.ceil((percentOf(tile, measure) * USE_LEVELS) / 100)}`;
}

/** So that a state is not told by colour alone. */
const MARKS: Record<string, string> = {
  '--draining': '↓',
  '--paused': '‖',
  '--quarantined': '!',
  '--dead': '×',
};

export function paint(canvas: HTMLCanvasElement, tiles: NodeTile[], measure: Measure, grid: Grid): void {
  const { pitch, columns, rows } = grid;
  canvas.width = Math.round(columns * pitch * devicePixelRatio);
  canvas.height = Math.round(rows * pitch * devicePixelRatio);
  const context = canvas.getContext('2d');
  if (!context) return;
  const style = getComputedStyle(canvas);
  const size = cellSize(grid);
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, {
    font: `${size * 0.7}px ${style.fontFamily}`,
    textAlign: 'center',
    textBaseline: 'middle',
  });

  const cells = new Map<string, number[]>();
  tiles.forEach((tile, index) => {
    const colour = colourOf(tile, measure);
    if (!cells.get(colour)?.push(index)) cells.set(colour, [index]);
  });
  for (const [colour, indexes] of cells) {
    const corners = indexes.map(
      (index) => [(index % columns) * pitch, Math.floor(index / columns) * pitch] as const,
    );
    context.fillStyle = style.getPropertyValue(colour);
    for (const [x, y] of corners) context.fillRect(x, y, size, size);
    const mark = size >= 10 && MARKS[colour];
    context.fillStyle = style.getPropertyValue('--surface');
    if (mark) for (const [x, y] of corners) context.fillText(mark, x + size / 2, y + size / 2);
  }
}
