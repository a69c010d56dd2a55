package promtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Kind is a server's program.
type Kind string

// The servers that can be started.
const (
	Prometheus      Kind = "prometheus"
	VictoriaMetrics Kind = "victoria-metrics"
)

// Options describe a server.
type Options struct {
	Series []Series // loaded before Start returns
	Args   []string // more flags
	Config string   // Prometheus' configuration file; see Scrape
}

// Scrape returns a Config that scrapes one host:port every second.
func Scrape(job, target string) string {
	return fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nscrape_configs:\n- {job_name: %q, static_configs: [{targets: [%q]}]}\n", job, target)
}

// Server is a running Prometheus or VictoriaMetrics.
type Server struct {
	URL string

	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// New starts a server that lasts as long as the test.
func New(t testing.TB, kind Kind, o Options) *Server {
	t.Helper()
	s, err := Start(t.Context(), kind, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start starts a server, which the caller must Close.
func Start(ctx context.Context, kind Kind, o Options) (_ *Server, err error) {
	program, err := Program(ctx, string(kind))
	if err != nil {
		return nil, err
	}
	s := &Server{}
	if s.dir, err = os.MkdirTemp("", "promtest"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	args, listen, ready := []string{"-storageDataPath=data", "-retentionPeriod=12", "-memory.allowedBytes=512MB"}, "-httpListenAddr=", "/health"
	if kind == Prometheus {
		args, listen, ready = []string{"--config.file=config.yaml", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=1y"}, "--web.listen-address=", "/-/ready"
		if err := errors.Join(os.WriteFile(filepath.Join(s.dir, "config.yaml"), []byte(o.Config), 0o600), writeBlocks(ctx, s.dir, o.Series)); err != nil {
			return nil, err
		}
	}
	for range 3 { // a free port can be taken before the server binds it
		if err = s.launch(ctx, program, append(args, o.Args...), listen, ready); err == nil {
			break
		}
	}
	if err == nil && kind == VictoriaMetrics {
		err = importSeries(ctx, s.URL, o.Series)
	}
	return s, err
}

func (s *Server) launch(ctx context.Context, program string, args []string, listenFlag, readyPath string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	_ = listener.Close()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, append(args, listenFlag+address)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.dir, log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.URL, s.cmd, s.exited = "http://"+address, cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for call(ctx, http.MethodGet, s.URL+readyPath, nil) != nil {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			_ = cmd.Process.Kill()
			<-exited
		case <-exited:
		}
		select {
		case <-exited:
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s did not become ready:\n%s", program, text)
		default:
		}
	}
	return nil
}

// PID is the server's process.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Close ends the server and removes its data.
func (s *Server) Close() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
}

func call(ctx context.Context, method, url string, body io.Reader) error {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s: %s", url, response.Status, text)
	}
	return err
}
