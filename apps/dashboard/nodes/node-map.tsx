import {
  useEffect,
  useMemo,
  useRef,
  useState,
  type KeyboardEvent,
  type MouseEvent,
  type ReactNode,
} from 'react';
import type { NodeTile } from '#contracts';
import { useStore } from '../live/store.js';
import { cursorAfter } from '../parts/arrow-keys.js';
import { formatWord } from '../parts/format.js';
import { theme } from '../shell/theme.js';
import { cellSize, gridOf, paint } from './paint.js';
import { statusOf, type Measure } from './status.js';

interface Props {
  tiles: NodeTile[];
  measure: Measure;
  onPick(index: number): void;
}

function tell(tile: NodeTile): string {
  const gpus = tile.gpu === undefined ? '' : `, GPUs ${tile.gpu}%`;
  return `${tile.name}: ${formatWord(statusOf(tile))}, CPU ${tile.cpu}%, memory ${tile.memory}%${gpus}`;
}

/** One cell a node, on a canvas, since ten thousand elements would not keep up. */
export function NodeMap({ tiles, measure, onPick }: Props): ReactNode {
  const frame = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [width, setWidth] = useState(0);
  const [cursor, setCursor] = useState(-1);
  const colours = useStore(theme);
  const grid = useMemo(() => gridOf(tiles.length, width), [tiles.length, width]);
  const { pitch, columns, rows } = grid;
  const pointed = tiles[cursor];

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  useEffect(() => {
    if (canvas.current && width > 0) paint(canvas.current, tiles, measure, grid);
  }, [tiles, measure, grid, width, colours]);

  const indexAt = ({ nativeEvent: { offsetX, offsetY } }: MouseEvent): number =>
    Math.floor(offsetY / pitch) * columns + Math.min(Math.floor(offsetX / pitch), columns - 1);

  function onKeyDown(event: KeyboardEvent): void {
    const next = cursorAfter(event.key, cursor, tiles.length, columns);
    if (next !== undefined) setCursor(next);
    else if (event.key === 'Enter' && pointed) onPick(cursor);
    else return;
    event.preventDefault();
  }

  const size = cellSize(grid);
  const ring = {
    left: (cursor % columns) * pitch,
    top: Math.floor(cursor / columns) * pitch,
    width: size,
    height: size,
  };
  return (
    <div className="map">
      <div className="cells" ref={frame}>
        <canvas
          ref={canvas}
          style={width > 0 ? { width: columns * pitch, height: rows * pitch } : { height: 0 }}
          role="application"
          aria-label="Map of nodes. Arrow keys move, and Enter shows a node's card."
          tabIndex={0}
          onFocus={() => pointed ?? setCursor(0)}
          onKeyDown={onKeyDown}
          onMouseMove={(event) => setCursor(indexAt(event))}
          onMouseLeave={() => setCursor(-1)}
          onClick={(event) => tiles[indexAt(event)] && onPick(indexAt(event))}
        />
        {pointed && <span className="ring" style={ring} />}
      </div>
      <div className="legend">
        <span className="readout" aria-live="polite">
          {pointed && tell(pointed)}
        </span>
        <span>
          Idle <i className="ramp" /> Full
        </span>
        {['draining', 'paused', 'quarantined', 'dead'].map((status) => (
          <span key={status}>
            <i className={status} /> {formatWord(status)}
          </span>
        ))}
      </div>
    </div>
  );
}
