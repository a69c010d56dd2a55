package metricsource

// PrometheusCause is why a query failed, in the form of a condition's reason.
type PrometheusCause string

// The causes of a PrometheusError.
const (
	PrometheusUnreachable  PrometheusCause = "PrometheusUnreachable"  // no connection, or it broke
	PrometheusTLS          PrometheusCause = "PrometheusTLS"          // one side does not trust the other
	PrometheusDenied       PrometheusCause = "PrometheusDenied"       // credentials are missing or refused
	PrometheusWrongAddress PrometheusCause = "PrometheusWrongAddress" // something else answers there
	PrometheusUnavailable  PrometheusCause = "PrometheusUnavailable"  // the server is failing or busy
	PrometheusRefused      PrometheusCause = "PrometheusRefused"      // the query is over a limit, however it is split
	PrometheusPartial      PrometheusCause = "PrometheusPartial"      // the answer lacks some of the data
	PrometheusNoSeries     PrometheusCause = "PrometheusNoSeries"     // no container's usage is stored under these names
	PrometheusManyClusters PrometheusCause = "PrometheusManyClusters" // series of several clusters match
)

// PrometheusError is a failed query. Its text holds no secret.
type PrometheusError struct {
	Cause PrometheusCause
	What  string // what happened
	Mend  string // what is likely to help, in terms of rightsizer's flags
}

func (e *PrometheusError) Error() string { return e.What + ": " + e.Mend }
