import './no-eval.js';
import '@fontsource-variable/inter/wght.css';
import './styles/theme.css';
import './styles/shell.css';
import './styles/parts.css';
import './styles/nodes.css';
import './styles/chart.css';
import './styles/shares.css';
import './styles/pages.css';
import './styles/jobs.css';
import { createRoot } from 'react-dom/client';
import { App } from './shell/app.js';
import { startSession } from './shell/session.js';

startSession();
createRoot(document.getElementById('root') as HTMLElement).render(<App />);
